//! A writable layer over a snapshot: made, mounted, and then sealed, kept or thrown away.

use std::path::{Path, PathBuf};

use overply_tree::{Cause, Effect, MAX_PATH_DEPTH, Tree};

use crate::data::Draft;
use crate::engine::{self, Durability, Engine};
use crate::layout::{make_directory, remove_directory};
use crate::snapshot::{BYTES_PER_ENTRY, Format, SnapshotRow};
use crate::{Result, Snapshot, SnapshotId, Store, StoreError};

/// Removed when dropped, unless it was sealed or kept. Callers see to it that only one process
/// mounts it at a time.
pub struct Writable {
    pub(crate) store: Store,
    pub(crate) draft: Draft,
    pub(crate) parent: Snapshot,
    engine: Engine,
}

/// Unmounted when dropped.
pub struct Mounted {
    root: PathBuf,
    mount: engine::Mount,
}

impl Mounted {
    /// For other processes. This one may be serving the mount, and must keep off it: see `sys::own_mount`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// False once someone else has unmounted it.
    pub fn is_alive(&self) -> bool {
        match &self.mount {
            engine::Mount::Kernel(_) => true,
            engine::Mount::Fuse(mount) => mount.is_serving(),
        }
    }

    /// Nothing may be using it any more.
    pub fn unmount(self) -> Result<()> {
        self.mount.finish().map(drop)
    }
}

impl Writable {
    pub fn id(&self) -> SnapshotId {
        self.draft.id
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    pub fn parent(&self) -> &Snapshot {
        &self.parent
    }

    /// The directory that takes what is written: OverlayFS's upper directory, for the kernel engines.
    pub fn files(&self) -> PathBuf {
        self.draft.files()
    }

    pub fn mount(&self, durability: Durability) -> Result<Mounted> {
        let root = self.draft.directory.join("root");
        make_directory(&root)?;
        Ok(Mounted { mount: engine::mount(self, &root, durability)?, root })
    }

    /// Mounts a layer of the `fuse` engine on a connection that the caller has made.
    pub fn serve(&self, connection: overply_unionfs::Connection) -> Result<Mounted> {
        if self.engine != Engine::Fuse {
            return Err(StoreError::EngineUnavailable {
                engine: self.engine,
                reason: "only the fuse engine mounts outside a container".into(),
            });
        }
        let root = connection.target().to_owned();
        Ok(Mounted {
            root,
            mount: engine::Mount::Fuse(engine::fuse::serve(self, connection, Durability::Durable)?.into()),
        })
    }

    /// The filesystem as it stands, and what was done to it. It need not be mounted. The tree's
    /// contents are readable through [`Store::content`], and change when the layer does.
    pub fn changes(&self) -> Result<(Tree, Vec<Effect>)> {
        engine::changes(self)
    }

    /// Unmounts the layer and makes it a snapshot. One that changed nothing gives its parent.
    pub fn seal(self, mounted: Mounted) -> Result<(Snapshot, Vec<Effect>)> {
        let (tree, effects) = match mounted.mount.finish()? {
            Some(changes) => changes,
            None => self.changes()?,
        };
        let (before, after) = (self.parent.tree().root(), tree.root());
        let same_root = (before.entry.meta.mode, before.entry.meta.uid, before.entry.meta.gid)
            == (after.entry.meta.mode, after.entry.meta.uid, after.entry.meta.gid);
        if same_root && before.contents.is_shared_with(&after.contents) {
            return Ok((self.parent, effects));
        }
        if after.contents.totals().longest_path > 2 * MAX_PATH_DEPTH as u64 {
            // A moved directory's contents have not been looked at, and may now lie past the limits.
            overply_tree::diff(self.parent.tree(), &tree)?;
        }
        engine::seal(&self)?;
        for leftover in ["root", "work"] {
            remove_directory(&self.draft.directory.join(leftover))?;
        }
        let row = self.row(self.engine.format(), effects.iter().map(stored_bytes).sum());
        Ok((self.store.finish_snapshot(self.draft, row, &tree, [])?, effects))
    }

    /// Lets the layer outlive this process, for as long as a record holds its id. `bytes` is the
    /// size that it counts as; calling again changes that.
    pub fn keep(&mut self, bytes: u64) -> SnapshotId {
        self.draft.keep();
        self.store.0.publisher.add_snapshot(self.row(Format::Writable(self.engine), bytes));
        self.draft.id
    }

    /// As [`Writable::keep`] without a sync, for a layer that is thrown away after a crash.
    pub fn keep_volatile(&mut self) {
        self.draft.keep();
        self.store.0.publisher.add_volatile_snapshot(self.row(Format::Writable(self.engine), 0));
    }

    fn row(&self, format: Format, bytes: u64) -> SnapshotRow {
        SnapshotRow {
            id: self.draft.id,
            parent: self.parent.id(),
            stacks_on: self.parent.id(),
            format,
            bytes,
        }
    }
}

fn stored_bytes(effect: &Effect) -> u64 {
    BYTES_PER_ENTRY + if matches!(effect.cause, Cause::Added | Cause::CopiedUp) { effect.bytes } else { 0 }
}

impl Store {
    pub fn create_writable(&self, parent: &Snapshot) -> Result<Writable> {
        self.create_writable_for(self.engine()?.engine, parent)
    }

    pub fn create_writable_for(&self, engine: Engine, parent: &Snapshot) -> Result<Writable> {
        let parent = engine::mountable(self, parent, engine)?;
        let writable = Writable { store: self.clone(), draft: self.draft()?, parent, engine };
        engine::prepare(&writable)?;
        Ok(writable)
    }

    /// A layer that was kept. It goes on with the engine that made it.
    pub fn open_writable(&self, id: SnapshotId) -> Result<Writable> {
        self.0.leases.take(id.0)?;
        let row = self.row(id)?;
        let Format::Writable(engine) = row.format else { return Err(StoreError::MissingSnapshot(id)) };
        let draft = Draft::existing(id, self.data()?.directory(id));
        Ok(Writable { store: self.clone(), draft, parent: self.snapshot(row.parent)?, engine })
    }
}
