//! `overply mount`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use overply_containers::{Containers, RunOptions};
use overply_unionfs::Connection;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Show an image's files in a directory, writable, until interrupted or unmounted
///
/// The view is a container that runs nothing: its ID is printed, and diff, commit and rm work on it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply mount --name edit app /mnt/app")]
pub struct Args {
    /// The container's name [default: the start of its ID]
    #[arg(long)]
    name: Option<String>,
    /// Remove the container, with all that was written, at the end
    #[arg(long)]
    rm: bool,
    /// An image in the store
    image: String,
    /// An empty directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Args {
    pub fn connect(&self, app: &App) -> Result<Connection, Failure> {
        check_directory(&self.directory, app.store_path()?)?;
        Ok(Connection::on_host(&self.directory)?)
    }

    pub fn run(self, app: &App, connection: Connection) -> Result<ExitCode, Failure> {
        let image = app.images()?.find_one(&self.image, None)?;
        let options = RunOptions { name: self.name, auto_remove: self.rm, ..RunOptions::default() };
        let view = Containers::new(app.store()?).mount(&self.image, &image, options, connection)?;
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, view.stop_pipe().try_clone()?)?;
        }
        output::line(&view.container().id)?;
        view.wait()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Nothing serves the mount at first, so this process would wait for ever for any file that it hid.
fn check_directory(directory: &Path, store: &Path) -> Result<(), Failure> {
    let refuse = |reason: &dyn std::fmt::Display| {
        Failure::new(format!("cannot mount on {}: {reason}", directory.display()))
    };
    let directory = directory.canonicalize().map_err(|error| refuse(&error))?;
    if directory.read_dir().map_err(|error| refuse(&error))?.next().is_some() {
        return Err(refuse(&"it is not empty"));
    }
    let store = std::path::absolute(store)?;
    match store.ancestors().find_map(|above| above.canonicalize().ok()) {
        Some(above) if above == directory => Err(refuse(&"the store would be inside it")),
        _ => Ok(()),
    }
}
