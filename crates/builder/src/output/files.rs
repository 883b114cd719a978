//! The final filesystem as plain files, with no image around it.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use overply_disk::OrDiskError;
use overply_image::layer::{self, Dialect};
use overply_image::{AtomicFile, Compression};
use overply_tree::{Change, Directory, Meta, Node, Timestamp, Tree};

use crate::Result;
use crate::reader::Reader;
use crate::services::Services;
use crate::state::Finished;

/// Adds the files to `directory`. They belong to the caller.
pub(super) fn write_directory(
    services: &Services,
    finished: &[Finished],
    is_split: bool,
    directory: &Path,
) -> Result<()> {
    let (changes, content) = (changes(services, finished, is_split)?, services.store.snapshots().content()?);
    std::fs::create_dir_all(directory).or_cannot("create", directory.display())?;
    let root = overply_disk::open_directory(directory)?;
    overply_disk::write_changes(root.as_fd(), &changes, &*content, overply_disk::WriteOptions::default())?;
    Ok(())
}

pub(super) fn write_tar(
    services: &Services,
    finished: &[Finished],
    is_split: bool,
    path: Option<&Path>,
) -> Result<()> {
    let (changes, reader) = (changes(services, finished, is_split)?, Reader::new(services));
    services.warn_of_holes(&changes)?;
    let options = layer::WriteOptions {
        compression: Compression::Uncompressed,
        dialect: Dialect::Archive,
        ..layer::WriteOptions::default()
    };
    let write = |out: &mut dyn Write| layer::write(&changes, &reader, &options, out).map(drop);
    let Some(path) = path else { return Ok(write(&mut io::stdout().lock())?) };
    let output = AtomicFile::create(path)?;
    write(&mut output.file())?;
    Ok(output.commit()?)
}

/// With `is_split`, each platform gets a directory such as `linux_arm64`.
fn changes(services: &Services, finished: &[Finished], is_split: bool) -> Result<Vec<Change>> {
    let mut roots = Vec::new();
    for one in finished {
        let name = one.config.platform().to_string().replace('/', "_");
        let root = Node::clone(one.target.state.snapshot(services)?.tree().root());
        roots.push(Node { name: name.as_bytes().into(), ..root });
    }
    let contents = match &roots[..] {
        [root] if !is_split => root.contents.clone(),
        _ => Directory::new(roots.into_iter().map(Into::into).collect()),
    };
    let mut changes = overply_tree::diff(&Tree::default(), &Tree::new(Meta::default(), contents))?;
    let latest = finished.first().and_then(|one| one.epoch).map(Timestamp::from_seconds);
    for change in &mut changes {
        if let (Change::Put { entry, .. }, Some(latest)) = (change, latest) {
            entry.meta.mtime = entry.meta.mtime.min(latest);
        }
    }
    Ok(changes)
}
