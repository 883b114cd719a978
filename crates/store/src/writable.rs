//! A writable layer over a snapshot: made, mounted, and then sealed, kept or thrown away.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use overply_disk::Sizes;
use overply_tree::{Cause, ContentReader, Costs, Effect, Looks, MAX_PATH_DEPTH, Tree, TreePath};
use overply_unionfs::Connection;

use crate::data::PendingSnapshot;
use crate::format::{self, BYTES_PER_ENTRY, Upper};
use crate::layout::{make_directory, remove_directory};
use crate::mount::{Mount, mounter, mounter_of, serve};
use crate::row::SnapshotRow;
use crate::{
    Durability, Engine, Engines, Format, Held, Result, Snapshot, SnapshotId, Snapshots, StoreError, flatten,
};

/// Removed when dropped, unless it was sealed or kept. Callers see to it that only one process
/// mounts it at a time.
pub struct Writable {
    snapshots: Snapshots,
    upper: Upper,
    format: Format,
}

/// Unmounted when dropped.
pub struct Mounted {
    root: PathBuf,
    mount: Box<dyn Mount>,
}

impl Mounted {
    /// For other processes. This one may be serving the mount, and must keep off it: see `sys::own_mount`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// False once someone else has unmounted it.
    pub fn is_alive(&self) -> bool {
        self.mount.is_alive()
    }

    /// Makes all that has been written so far show in [`Writable::changes`].
    pub fn write_out(&self) -> std::io::Result<()> {
        self.mount.write_out()
    }

    /// All that was asked of the parent's directories, once nothing uses a mount of [`Writable::mount_observed`].
    pub fn observations(&self) -> Option<BTreeMap<TreePath, Looks>> {
        self.mount.observations()
    }

    /// Nothing may be using it any more.
    pub fn unmount(self) -> Result<()> {
        self.mount.finish().map(drop)
    }
}

impl Writable {
    pub fn id(&self) -> SnapshotId {
        self.upper.pending.id
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn parent(&self) -> &Snapshot {
        &self.upper.parent
    }

    /// The directory that takes what is written: OverlayFS's upper directory, for the kernel engines.
    pub fn files(&self) -> PathBuf {
        self.upper.pending.files()
    }

    pub fn mount(&self, durability: Durability) -> Result<Mounted> {
        if durability == Durability::Durable {
            self.snapshots.0.data()?.begin_writing();
        }
        let root = self.mount_point()?;
        Ok(Mounted {
            mount: mounter_of(self.format).mount(&self.upper, self.lowers()?, &root, durability)?,
            root,
        })
    }

    /// A volatile mount of a layer of the `fuse` engine, which notes what programs look at.
    pub fn mount_observed(&self) -> Result<Mounted> {
        self.serve_as(Connection::private(&self.mount_point()?)?.observed(), Durability::Volatile)
    }

    fn mount_point(&self) -> Result<PathBuf> {
        let root = self.upper.pending.directory().join("root");
        make_directory(&root)?;
        Ok(root)
    }

    fn lowers(&self) -> Result<Vec<PathBuf>> {
        flatten::lowers(&self.snapshots, self.parent().id(), mounter_of(self.format))
    }

    /// Mounts a layer of the `fuse` engine on a connection that the caller has made.
    pub fn serve(&self, connection: Connection) -> Result<Mounted> {
        self.serve_as(connection, Durability::Durable)
    }

    fn serve_as(&self, connection: Connection, durability: Durability) -> Result<Mounted> {
        if self.format != Format::Packed {
            let reason = "the layer was made by another engine".into();
            return Err(StoreError::EngineUnavailable { engine: Engine::Fuse, reason });
        }
        let root = connection.target().to_owned();
        Ok(Mounted { root, mount: serve(&self.upper, self.lowers()?, connection, durability)? })
    }

    /// The filesystem as it stands, and what was done to it. It need not be mounted. The tree's
    /// contents are readable through [`Snapshots::content`], and change when the layer does.
    pub fn changes(&self) -> Result<(Tree, Vec<Effect>)> {
        format::read(self.format, &self.upper)
    }

    /// Unmounts the layer and makes it a snapshot. One that changed nothing gives its parent.
    pub fn seal(self, mounted: Mounted) -> Result<(Snapshot, Vec<Effect>)> {
        let (tree, mut effects) = match mounted.mount.seal()? {
            Some(changes) => changes,
            None => self.changes()?,
        };
        let (before, after) = (self.parent().tree().root(), tree.root());
        let same_root = (before.entry.meta.mode, before.entry.meta.uid, before.entry.meta.gid)
            == (after.entry.meta.mode, after.entry.meta.uid, after.entry.meta.gid);
        if same_root && before.contents.is_shared_with(&after.contents) {
            return Ok((self.upper.parent, effects));
        }
        if after.contents.totals().longest_path > 2 * MAX_PATH_DEPTH as u64 {
            // A moved directory's contents have not been looked at, and may now lie past the limits.
            overply_tree::diff(self.parent().tree(), &tree)?;
        }
        format::seal(self.format, &self.upper)?;
        for leftover in ["root", "work"] {
            remove_directory(&self.upper.pending.directory().join(leftover))?;
        }
        count_real_bytes(&mut effects, self.parent().tree(), &tree, &*self.upper.content)?;
        let row = self.row(effects.iter().map(stored_bytes).sum());
        Ok((self.snapshots.finish(self.upper.pending, row, &tree, [])?, effects))
    }

    /// Lets the layer outlive this process, for as long as a record holds its id. `bytes` is the
    /// size that it counts as; calling again changes that.
    pub fn keep(&mut self, bytes: u64) -> SnapshotId {
        self.keep_as(bytes, true)
    }

    /// As [`Writable::keep`] without a sync, for a layer that is thrown away after a crash.
    pub fn keep_volatile(&mut self) {
        self.keep_as(0, false);
    }

    fn keep_as(&mut self, bytes: u64, needs_sync: bool) -> SnapshotId {
        self.upper.pending.keep();
        self.snapshots.0.queue.add_snapshot(SnapshotRow { is_writable: true, ..self.row(bytes) }, needs_sync);
        self.id()
    }

    fn row(&self, bytes: u64) -> SnapshotRow {
        SnapshotRow::new(self.id(), self.parent().id(), self.format, bytes)
    }
}

/// Takes holes and further names of a file out of what the effects count.
fn count_real_bytes(
    effects: &mut [Effect],
    before: &Tree,
    after: &Tree,
    reader: &dyn ContentReader,
) -> Result<()> {
    /// Moving a directory takes no time, so a large one is not walked only to report it.
    const MOST_MOVED_ENTRIES: u64 = 10_000;
    let measures_moves = Costs::of(effects).moved.entries <= MOST_MOVED_ENTRIES;
    let [mut written, mut moved, mut deleted] = <[Sizes; 3]>::default();
    for effect in effects.iter_mut().filter(|effect| effect.bytes > 0) {
        let (node, sizes) = match &effect.cause {
            Cause::Moved { .. } if !measures_moves => continue,
            Cause::Moved { from } => (before.get(from)?, &mut moved),
            Cause::Deleted { was } => (before.get(was)?, &mut deleted),
            Cause::Added | Cause::CopiedUp | Cause::MetadataOnly => (after.get(&effect.path)?, &mut written),
        };
        if let Some(node) = node {
            effect.bytes = effect.bytes.min(sizes.count_all(node, reader)?);
        }
    }
    Ok(())
}

fn stored_bytes(effect: &Effect) -> u64 {
    BYTES_PER_ENTRY + if matches!(effect.cause, Cause::Added | Cause::CopiedUp) { effect.bytes } else { 0 }
}

pub struct Writables {
    pub(crate) snapshots: Snapshots,
}

impl Writables {
    pub fn create(&self, parent: &Snapshot) -> Result<Writable> {
        self.snapshots.0.data()?.begin_writing();
        self.create_disposable(parent)
    }

    /// For a layer that will be thrown away. It never waits for the disk.
    pub fn create_disposable(&self, parent: &Snapshot) -> Result<Writable> {
        self.empty(Engines(self.snapshots.0.clone()).decide()?.engine, parent)
    }

    pub fn create_for(&self, engine: Engine, parent: &Snapshot) -> Result<Writable> {
        self.snapshots.0.data()?.begin_writing();
        self.empty(engine, parent)
    }

    fn empty(&self, engine: Engine, parent: &Snapshot) -> Result<Writable> {
        let parent = flatten::shallow(&self.snapshots, parent, mounter(engine))?;
        let writable =
            self.over(parent, self.snapshots.0.disposable_snapshot()?, mounter(engine).format())?;
        format::prepare(writable.format, &writable.upper)?;
        Ok(writable)
    }

    /// A new layer with all that `original` holds, to which nothing may be writing. Also gives the bytes that
    /// had to be copied, for lack of reflinks.
    pub fn duplicate(&self, original: &Writable) -> Result<(Writable, u64)> {
        let pending = self.snapshots.0.pending_snapshot()?;
        let copied =
            overply_disk::duplicate_directory(original.upper.pending.directory(), pending.directory(), "fs")?;
        Ok((self.over(original.parent().clone(), pending, original.format)?, copied))
    }

    /// A layer that was kept. It goes on with the engine that made it.
    pub fn open(&self, id: SnapshotId) -> Result<Writable> {
        self.snapshots.0.lease.add(Held::Snapshot(id))?;
        let row = self.snapshots.row(id)?;
        if !row.is_writable {
            return Err(StoreError::MissingSnapshot(id));
        }
        let pending = PendingSnapshot::kept(id, self.snapshots.0.data()?.directory(id));
        self.over(self.snapshots.open(row.parent)?, pending, row.format)
    }

    fn over(&self, parent: Snapshot, pending: PendingSnapshot, format: Format) -> Result<Writable> {
        let upper = Upper { pending, parent, content: self.snapshots.0.data()?.layers.clone() };
        Ok(Writable { snapshots: self.snapshots.clone(), upper, format })
    }
}
