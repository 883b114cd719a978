//! `overply load`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use overply_image::{Export, Layout, Platform, Reference};
use serde_json::json;

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Add the images of an archive from `docker save`, an OCI archive or an OCI layout
#[derive(clap::Args)]
#[command(after_help = "Example:\n  docker save app | overply load")]
pub struct Load {
    /// The archive, which may be compressed, or the layout's directory [default: standard input]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Only the images for this platform [default: all]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// Accepted for Docker's sake: there is no progress to hide
    #[arg(short = 'q', long = "quiet")]
    _quiet: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Load {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let path = self.input.as_ref().filter(|path| path.as_os_str() != "-");
        if path.is_none() && io::stdin().is_terminal() {
            return Err(Failure::new("there is no archive to load").hint("name one with -i, or pipe one in"));
        }
        let store = app.store()?;
        let layout = match path {
            Some(path) => Layout::open_archive(path, store.root())?,
            None => Layout::read_archive(io::stdin().lock(), "standard input", store.root())?,
        };
        self.report(&app.images()?.load(&layout, self.platform.as_ref())?)
    }

    fn report(&self, exports: &[Export]) -> Result<(), Failure> {
        let mut entries = Vec::new();
        for export in exports {
            let names: Vec<String> = export.names.iter().map(Reference::familiar).collect();
            for image in &export.images {
                entries.push(
                    json!({"id": image.id(), "names": names, "platform": image.platform().to_string()}),
                );
                if names.is_empty() && !self.json {
                    output::line(format_args!("Loaded image ID: {}", image.id()))?;
                }
            }
            if !self.json {
                names.iter().try_for_each(|name| output::line(format_args!("Loaded image: {name}")))?;
            }
        }
        if self.json { output::json(&entries) } else { Ok(()) }
    }
}
