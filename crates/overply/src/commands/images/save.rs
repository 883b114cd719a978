//! `overply save`.

use std::io::{self, BufWriter, IsTerminal};
use std::path::PathBuf;

use overply_image::{Compression, Export, Image, Platform, Reference};
use overply_store::Store;

use super::lookup;
use crate::app::App;
use crate::failure::Failure;

/// Write images to one archive that both `docker load` and OCI tools read
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply save -o app.tar app:1.0")]
pub struct Save {
    /// Names or IDs; a name without a tag stands for all its tags
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,

    /// The archive [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Only the images for this platform [default: all]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// For layers that were built here: gzip, zstd or uncompressed
    #[arg(long, default_value_t, value_name = "KIND")]
    compression: Compression,
}

impl Save {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let path = self.output.as_ref().filter(|path| path.as_os_str() != "-");
        if path.is_none() && io::stdout().is_terminal() {
            return Err(Failure::new("an archive is not written to a terminal")
                .hint("name a file with -o, or redirect the output"));
        }
        let exports = self.exports(app.store()?)?;
        match path {
            Some(path) => Ok(overply_image::save_archive(path, &exports)?),
            None => overply_image::write_archive(BufWriter::new(io::stdout().lock()), &exports)
                .map_err(|error| Failure::from(error).context("cannot write the archive to standard output")),
        }
    }

    fn exports(&self, store: &Store) -> Result<Vec<Export>, Failure> {
        let mut found = Vec::new();
        for text in self.expand_repositories(store)? {
            let name = lookup::as_stored_name(store, &text)?.filter(|name| name.digest().is_none());
            found.push((name, lookup::find_some(store, &text, self.platform.as_ref())?));
        }
        let mut exports: Vec<Export> = Vec::new();
        for (name, images) in found {
            let encoded = images.iter().map(|image| store.images().encode(image, self.compression));
            let images = encoded.collect::<Result<Vec<_>, _>>()?;
            let is_same =
                |other: &&mut Export| other.images.iter().map(Image::id).eq(images.iter().map(Image::id));
            match exports.iter_mut().find(is_same) {
                Some(known) => known.names.extend(name.filter(|name| !known.names.contains(name))),
                None => exports.push(Export { names: Vec::from_iter(name), images }),
            }
        }
        Ok(exports)
    }

    fn expand_repositories(&self, store: &Store) -> Result<Vec<String>, Failure> {
        let mut expanded = Vec::new();
        for text in &self.images {
            match lookup::as_repository(text).map(|name| lookup::tags_of(store, &name)).transpose()? {
                Some(tags) if !tags.is_empty() => expanded.extend(tags.iter().map(Reference::familiar)),
                _ => expanded.push(text.clone()),
            }
        }
        Ok(expanded)
    }
}
