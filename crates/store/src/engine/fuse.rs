//! The `fuse` engine: our own union filesystem. It serves any snapshot, because it reads only trees.

use std::path::Path;

use overply_tree::{Effect, Tree};
use overply_unionfs::{Connection, Layer, Mount, UnionError};

use super::{Durability, Engine};
use crate::layout::make_directory;
use crate::{Result, Store, StoreError, Writable};

/// A tree keeps every directory that was looked into, so the layer gets its own, which is freed with it.
fn layer(writable: &Writable) -> Result<Layer> {
    let parent = writable.store.snapshot(writable.parent().id())?.tree().clone();
    Ok(Layer { parent, id: writable.id().layer(), directory: writable.files() })
}

pub(super) fn mount(writable: &Writable, root: &Path, durability: Durability) -> Result<Mount> {
    serve(writable, Connection::private(root)?, durability)
}

pub(crate) fn serve(writable: &Writable, connection: Connection, durability: Durability) -> Result<Mount> {
    let durability = match durability {
        Durability::Volatile => overply_unionfs::Durability::Volatile,
        Durability::Durable => overply_unionfs::Durability::Durable,
    };
    Ok(Mount::new(layer(writable)?, writable.store.content()?, connection, durability)?)
}

pub(super) fn changes(writable: &Writable) -> Result<(Tree, Vec<Effect>)> {
    let outcome = layer(writable)?.read()?;
    Ok((outcome.tree, outcome.effects))
}

/// Drops what only a writable layer needs.
pub(super) fn seal(writable: &Writable) -> Result<()> {
    Ok(layer(writable)?.discard_journal()?)
}

pub(super) fn probe(store: &Store) -> Result<()> {
    let (draft, content) = (store.draft()?, store.content()?);
    let root = draft.directory.join("root");
    make_directory(&root)?;
    let layer = Layer { parent: Tree::default(), id: draft.id.layer(), directory: draft.files() };
    let unavailable =
        |error: UnionError| StoreError::EngineUnavailable { engine: Engine::Fuse, reason: error.to_string() };
    let connection = Connection::private(&root).map_err(unavailable)?;
    Mount::new(layer, content, connection, overply_unionfs::Durability::Volatile)
        .map(drop)
        .map_err(unavailable)
}
