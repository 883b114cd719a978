//! The time of a context, for `SOURCE_DATE_EPOCH=context`.

use overply_disk::OrDiskError;
use overply_registry::GitSource;
use overply_store::{Held, Record};
use overply_tree::Node;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::services::Services;

/// Filed under the commit's ID.
#[derive(Serialize, Deserialize)]
struct CommitTime(i64);

impl Record for CommitTime {
    const KIND: &'static str = "commit-time";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

pub(super) fn of_commit(services: &Services, source: GitSource<'_>, commit: &str) -> Result<i64> {
    if let Some(CommitTime(seconds)) = services.store.records().get(commit)? {
        return Ok(seconds);
    }
    let scratch = services.store.scratch()?;
    let directory = tempfile::tempdir_in(&scratch).or_cannot("create a directory in", scratch.display())?;
    let seconds = source.commit_time(commit, directory.path())?;
    services.store.records().put_later(commit, &CommitTime(seconds))?;
    Ok(seconds)
}

pub(super) fn of_newest_file(node: &Node) -> Result<Option<i64>> {
    let own = node.entry.file().map(|_| node.entry.meta.mtime.seconds);
    node.contents.children()?.iter().try_fold(own, |newest, child| Ok(newest.max(of_newest_file(child)?)))
}
