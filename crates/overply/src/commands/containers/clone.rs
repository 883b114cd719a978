//! `overply clone`.

use std::process::ExitCode;

use overply_containers::{Cloned, Containers, Source};
use overply_text::{Bytes, Printable};

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Make a container that shares the blocks of another's files and anonymous volumes, and print its ID
///
/// A running source is paused meanwhile. The new container is not started.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply clone db test-1 && overply start test-1")]
pub struct CloneArgs {
    /// Its name, its ID or the start of its ID
    source: String,

    /// The new container's name
    new: String,
}

impl CloneArgs {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let Cloned { container, copied_bytes } =
            Containers::new(app.store()?).clone_container(&self.source, &self.new)?;
        if copied_bytes > 0 {
            output::hint(format_args!(
                "copied {}, because the store's filesystem has no reflinks",
                Bytes(copied_bytes)
            ));
        }
        for mount in container.mounts.iter().filter(|mount| !mount.read_only) {
            if let Source::Bind { .. } | Source::Volume { anonymous: false, .. } = mount.source {
                output::status(format_args!(
                    "warning: {} is not cloned: both containers write to it",
                    Printable(&mount.target)
                ));
            }
        }
        output::line(container.id).map(|()| ExitCode::SUCCESS)
    }
}
