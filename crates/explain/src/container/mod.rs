//! What a container has copied out of its image. Docker's and Podman's are read from their OverlayFS directories.

mod compare;
mod locate;
mod lower;
mod report;
mod stored;
mod upper;
mod volumes;

use std::cmp::Reverse;

use overply_tree::ContentReader;

pub use locate::{Container, Engine, locate};
pub use report::{Change, CopiedFile, Report, Volume};
pub use stored::WrittenFile;

use self::report::Survey;
use crate::Result;

/// Compares each file of the container's own layer with the image's. The container may be running.
pub fn analyse(container: &Container) -> Result<Report> {
    Ok(report(&container.name, container.engine, upper::survey(container)?))
}

/// The same for a container of the store.
pub fn analyse_stored<'a>(
    name: &str,
    files: impl Iterator<Item = WrittenFile<'a>>,
    content: &dyn ContentReader,
) -> Report {
    report(name, Engine::Overply, stored::survey(files, content))
}

fn report(name: &str, engine: Engine, survey: Survey) -> Report {
    let Survey { mut copied, new_files, new_disk_bytes } = survey;
    copied.sort_by(|a, b| (Reverse(a.disk_bytes), &a.path).cmp(&(Reverse(b.disk_bytes), &b.path)));
    Report {
        container: name.to_owned(),
        engine,
        copied_disk_bytes: copied.iter().map(|file| file.disk_bytes).sum(),
        changed_bytes: copied.iter().filter_map(|file| file.changed_bytes).sum(),
        new_files,
        new_disk_bytes,
        volumes: volumes::suggest(name, &copied),
        copied,
    }
}
