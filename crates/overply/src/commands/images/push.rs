//! `overply push`.

use overply_image::{Compression, Descriptor, Platform, Reference};
use overply_store::Store;
use serde_json::json;

use super::lookup;
use crate::app::App;
use crate::failure::Failure;
use crate::{output, transfers};

/// Send an image to the registry in its name
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply push registry.example/team/app:1.0")]
pub struct Push {
    #[arg(value_name = "NAME[:TAG]")]
    name: String,

    /// Send every tag of the repository
    #[arg(short, long)]
    all_tags: bool,

    /// Only the image for this platform [default: all, under an index if there are several]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// For layers that were built here: gzip, zstd or uncompressed
    #[arg(long, default_value_t, value_name = "KIND")]
    compression: Compression,

    /// Show no progress, and print only the names
    #[arg(short, long)]
    quiet: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Push {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let store = app.store()?;
        let names = self.names(store)?;
        for (repository, blobs) in store.images().blob_origins()? {
            app.registry()?.note_origin(&repository, &blobs);
        }
        let mut entries = Vec::new();
        for name in names {
            let Descriptor { digest, size, .. } = self.push(app, &name)?;
            if self.json {
                entries.push(json!({"name": name.familiar(), "digest": digest, "size": size}));
            } else if self.quiet {
                output::line(&name)?;
            } else {
                output::line(format_args!("{}: digest: {digest} size: {size}", name.tag_or_digest()))?;
            }
        }
        if self.json { output::json(&entries) } else { Ok(()) }
    }

    fn names(&self, store: &Store) -> Result<Vec<Reference>, Failure> {
        let name = Reference::parse(&self.name)?;
        if name.digest().is_some() {
            return Err(Failure::new(format!("cannot push {}: only a tag can be pushed", self.name)));
        }
        let names = if self.all_tags {
            lookup::tags_of(store, &lookup::whole_repository(&self.name)?)?
        } else {
            Vec::from_iter(lookup::as_stored_name(store, &self.name)?)
        };
        if names.is_empty() {
            let hint = format!("name an image so first, with `overply tag IMAGE {}`", self.name);
            return Err(lookup::no_such_image(&self.name).hint(hint));
        }
        Ok(names)
    }

    fn push(&self, app: &App, name: &Reference) -> Result<Descriptor, Failure> {
        let store = app.store()?;
        let stored = lookup::find_some(store, &name.familiar(), self.platform.as_ref())?;
        let encoded = stored.iter().map(|image| store.images().encode(image, self.compression));
        let images = encoded.collect::<Result<Vec<_>, _>>()?;
        let (client, _display) = transfers::watch(app.registry()?, self.quiet);
        let pushed = client.push_all(name, &images)?;
        store.images().add(&stored, &[name.with_digest(pushed.digest)])?;
        Ok(pushed)
    }
}
