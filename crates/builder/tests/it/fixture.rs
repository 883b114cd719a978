//! A session on a temporary store, in a process that may not mount.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use overply_builder::{
    BuildOptions, Cancel, Console, ContextLocation, DockerfileSource, Event, Executor, Output, Process,
    Result, Session, Target,
};
use overply_plan::RunOp;
use overply_registry::Client;
use overply_store::{Snapshot, StagingFile, Store, StoreOptions};
use overply_sys::isolation::Isolation;
use overply_tree::{Cause, Effect, Entry, Kind, Meta, TreePath};
use parking_lot::Mutex;
use tempfile::TempDir;

/// What stands in for a command. The text that it gives becomes a file that is named like the command.
pub trait Command:
    Fn(&Store, &Process<'_>, &mut Console<'_>) -> Result<String> + Send + Sync + 'static
{
}

impl<T: Fn(&Store, &Process<'_>, &mut Console<'_>) -> Result<String> + Send + Sync + 'static> Command for T {}

struct Writer<C> {
    command: C,
    key_part: Option<&'static str>,
    ran: Arc<Mutex<Vec<String>>>,
}

impl<C: Command> Executor for Writer<C> {
    fn key_part(&self, _: &Store, _: &RunOp) -> Option<&'static str> {
        self.key_part
    }

    fn run(
        &self,
        store: &Store,
        parent: &Snapshot,
        process: &Process<'_>,
        console: &mut Console<'_>,
        _: &Cancel,
    ) -> Result<overply_builder::Ran> {
        let name = process.argv.last().unwrap();
        self.ran.lock().push(name.clone());
        let text = (self.command)(store, process, console)?;
        let (mut staging, mut tree) = (StagingFile::new(store.snapshots())?, parent.tree().clone());
        let data = staging.add(text.len() as u64, &mut text.as_bytes()).unwrap();
        let path = TreePath::new(name.replace('/', "_"));
        tree.put(&path, Entry::new(Meta::with_mode(0o644), Kind::File(data)))?;
        let written = store.snapshots().write(parent, &tree, &*store.snapshots().content()?, false)?;
        Ok((
            written.snapshot,
            vec![Effect { path, cause: Cause::Added, entries: 1, bytes: text.len() as u64 }],
        )
            .into())
    }
}

pub struct Fixture {
    pub store: Store,
    ran: Arc<Mutex<Vec<String>>>,
    directory: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let directory = tempfile::tempdir_in("/var/tmp").unwrap();
        fs::create_dir(directory.path().join("context")).unwrap();
        let options = StoreOptions { without_pool: true, ..StoreOptions::default() };
        let store =
            Store::open(&directory.path().join("store"), options, Isolation::refused("a test")).unwrap();
        Self { store, ran: Arc::default(), directory }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Writes a file of the context.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.path("context").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn session(&self, command: impl Command) -> Session {
        self.keyed_session(None, command)
    }

    pub fn keyed_session(&self, key_part: Option<&'static str>, command: impl Command) -> Session {
        let executor = Writer { command, key_part, ran: self.ran.clone() };
        Session::new(self.store.clone(), Client::from_env().unwrap(), executor)
    }

    /// The result's files go to the directory that is named like `target`.
    pub fn options(&self, dockerfile: &str, target: &str) -> BuildOptions {
        let output = Output::new(Target::Files(self.path(target)), Vec::new());
        BuildOptions {
            context: ContextLocation::Directory { path: self.path("context"), dockerfile: None },
            dockerfile: DockerfileSource::Given { name: "Dockerfile".into(), bytes: dockerfile.into() },
            plan: overply_plan::Options { target: Some(target.into()), ..Default::default() },
            outputs: vec![output],
            ..BuildOptions::default()
        }
    }

    /// The commands that ran since the last call, sorted.
    pub fn ran(&self) -> Vec<String> {
        let mut ran = std::mem::take(&mut *self.ran.lock());
        ran.sort();
        ran
    }
}

pub fn silent(_: &Store, _: &Process<'_>, _: &mut Console<'_>) -> Result<String> {
    Ok(String::new())
}

/// Gives the commands' output, the reasons for misses and the warnings.
pub fn build(session: &Session, options: &BuildOptions) -> Result<Vec<String>> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let heard = lines.clone();
    session.build(options, Cancel::default(), move |event| {
        if let Event::Output { line, .. }
        | Event::CacheMiss { reason: line, .. }
        | Event::Warning { message: line, .. } = event
        {
            heard.lock().push(line.to_owned());
        }
    })?;
    Ok(lines.lock().clone())
}
