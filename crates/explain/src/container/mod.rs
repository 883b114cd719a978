//! What a Docker or Podman container has copied out of its image, read from its OverlayFS directories.

mod compare;
mod locate;
mod lower;
mod report;
mod upper;
mod volumes;

use std::cmp::Reverse;

pub use locate::{Container, Engine, locate};
pub use report::{Change, CopiedFile, Report, Volume};

use crate::Result;

/// Compares each file of the container's own layer with the image's. The container may be running.
pub fn analyse(container: &Container) -> Result<Report> {
    let upper::Survey { mut copied, new_files, new_disk_bytes } = upper::survey(container)?;
    copied.sort_by(|a, b| (Reverse(a.disk_bytes), &a.path).cmp(&(Reverse(b.disk_bytes), &b.path)));
    Ok(Report {
        container: container.name.clone(),
        engine: container.engine,
        copied_disk_bytes: copied.iter().map(|file| file.disk_bytes).sum(),
        changed_bytes: copied.iter().filter_map(|file| file.changed_bytes).sum(),
        new_files,
        new_disk_bytes,
        volumes: volumes::suggest(&container.name, &copied),
        copied,
    })
}
