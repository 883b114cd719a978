//! A context that a caller sends. Only the paths that the plans name are asked for.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_plan::{CopySource, Input, Mount, Op, Plan};
use overply_store::{Held, Record, SnapshotId, Store};
use overply_tree::{Node, Tree, TreePath};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::caller::SentDirectory;
use crate::inbox::{Inbox, StoredContents};
use crate::services::Services;
use crate::state::Finished;
use crate::{BuildError, Result};

type Arrived = (Tree, Arc<Inbox>);

pub(crate) struct Received {
    directory: SentDirectory,
    request: Mutex<Request>,
    /// With the text of a failure, which every step that needs the files then reports.
    arrived: Mutex<Option<Result<Arrived, String>>>,
}

#[derive(Default)]
struct Request {
    paths: BTreeSet<String>,
    project: String,
}

/// The stages of a project's last build, which have most of the bytes that its next build is sent.
#[derive(PartialEq, Serialize, Deserialize)]
struct LastStages(Vec<SnapshotId>);

impl Record for LastStages {
    const KIND: &'static str = "last-stages";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.0.iter().copied().map(Held::Snapshot).collect()
    }
}

impl Received {
    pub fn new(directory: SentDirectory) -> Self {
        Self { directory, request: Mutex::default(), arrived: Mutex::default() }
    }

    /// Notes what `plans` read of these files, which are their `input`. Gives whether that is anything.
    pub fn expect(&self, input: Input, plans: &[Plan], project: &str) -> bool {
        let mut paths = BTreeSet::new();
        for stage in plans.iter().flat_map(|plan| &plan.stages) {
            paths.extend((Input::from(stage.base) == input).then_some("/"));
            paths.extend(stage.steps.iter().flat_map(|step| paths_read(&step.op, input)));
        }
        let is_read = !paths.is_empty();
        if paths.contains("/") {
            paths.clear();
        }
        let paths = paths.into_iter().map(|path| path.trim_start_matches('/').to_owned()).collect();
        *self.request.lock() = Request { paths, project: project.to_owned() };
        is_read
    }

    /// The first call fetches the files, and the others wait for it.
    pub fn open(&self, services: &Services) -> Result<Arrived> {
        let mut arrived = self.arrived.lock();
        let arrived = arrived.get_or_insert_with(|| {
            let text = format!("receive {}", self.description());
            services.reporter.task(&text, || self.fetch(services)).map_err(|error| error.to_string())
        });
        arrived.clone().map_err(BuildError::Refused)
    }

    pub fn description(&self) -> String {
        match &*self.directory.name {
            "context" => "the build context".to_owned(),
            name => format!("the build context {name}"),
        }
    }

    pub fn why_ignored(&self, path: &TreePath) -> Option<String> {
        self.directory.ignore.why_excluded(path.as_bytes())
    }

    fn fetch(&self, services: &Services) -> Result<Arrived> {
        let Request { paths, project } = std::mem::take(&mut *self.request.lock());
        let (store, scratch) = (services.store.clone(), services.store.scratch()?);
        let inbox = Inbox::new(&scratch, services.cancel.clone()).or_cannot("write to", scratch.display())?;
        let mut inbox = inbox.sparing(move || {
            let listed = stored_contents(&store, &project);
            listed.inspect_err(|error| tracing::debug!(%error, "every file is kept")).unwrap_or_default()
        });
        let excludes: Vec<&str> = self.directory.ignore.rules.patterns().collect();
        let tree = self.directory.sender.send(&Vec::from_iter(paths), &excludes, &mut inbox);
        Ok((tree.or_cannot("receive", self.description())?, Arc::new(inbox)))
    }
}

pub(super) fn remember_stages(store: &Store, project: &str, finished: &[Finished]) -> Result<()> {
    let stages = finished.iter().flat_map(|one| &one.stages);
    let snapshots = stages.filter_map(|stage| stage.state.steps.last()?.snapshots.lock().as_ref()?.after);
    let stages = LastStages(snapshots.collect());
    if store.records().get(project)?.as_ref() != Some(&stages) {
        store.records().put_later(project, &stages)?;
    }
    Ok(())
}

fn paths_read(op: &Op, input: Input) -> Vec<&str> {
    match op {
        Op::Copy(copy) if copy.from == input => {
            let paths = copy.sources.iter().filter_map(|source| match source {
                CopySource::Path { path, .. } => Some(path.as_str()),
                _ => None,
            });
            paths.collect()
        }
        Op::Run(run) => {
            let paths = run.mounts.iter().filter_map(|mount| match mount {
                Mount::Bind(bind) if bind.from == input => Some(bind.source.as_str()),
                Mount::Cache(cache) if cache.from == Some(input) => Some(cache.source.as_str()),
                _ => None,
            });
            paths.collect()
        }
        _ => Vec::new(),
    }
}

fn stored_contents(store: &Store, project: &str) -> Result<StoredContents> {
    let mut contents = HashMap::new();
    for id in store.records().get::<LastStages>(project)?.map(|last| last.0).unwrap_or_default() {
        add_contents(store.snapshots().open(Some(id))?.tree().root(), &mut contents)?;
    }
    Ok(contents)
}

fn add_contents(node: &Node, contents: &mut StoredContents) -> Result<()> {
    contents.extend(node.entry.file().and_then(|file| Some((file.id?, file.clone()))));
    node.contents.children_in_passing()?.iter().try_for_each(|child| add_contents(child, contents))
}
