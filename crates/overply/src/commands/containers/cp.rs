//! `overply cp`.

use std::process::ExitCode;

use overply_containers::{Containers, CopyOptions};

use crate::app::App;
use crate::failure::Failure;

/// Copy files between the host and a running or stopped container
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  overply cp seed.sql db:/tmp/\n  overply cp db:/var/log - | tar t")]
pub struct Cp {
    /// Keep owners and groups
    #[arg(short, long)]
    archive: bool,

    /// If the source is a link, copy what it leads to
    #[arg(short = 'L', long)]
    follow_link: bool,

    /// Accepted for Docker's sake: there is no progress to hide
    #[arg(short = 'q', long = "quiet")]
    _quiet: bool,

    /// CONTAINER:PATH, a path on the host, or - for a tar archive on standard input; DIR/. is a directory's contents
    source: String,

    /// CONTAINER:PATH, a path on the host, or - for a tar archive on standard output
    destination: String,
}

impl Cp {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        let ((from, source), (to, destination)) = (split(&self.source)?, split(&self.destination)?);
        let options =
            CopyOptions { source, destination, keep_owners: self.archive, follow_link: self.follow_link };
        match (from, to) {
            (Some(name), None) => containers.copy_out(name, options)?,
            (None, Some(name)) => containers.copy_in(name, options)?,
            _ => return Err(Failure::new("one of the two paths, and only one, must be CONTAINER:PATH")),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The container, if there is one, and the path. A host's path with a colon starts with `/` or `.`.
fn split(text: &str) -> Result<(Option<&str>, String), Failure> {
    match text.split_once(':').filter(|_| !text.starts_with(['/', '.'])) {
        Some((_, "")) => Err(Failure::new(format!("{text:?} has no path"))),
        Some((name, path)) => Ok((Some(name), format!("/{}", path.trim_start_matches('/')))),
        None => Ok((None, text.to_owned())),
    }
}
