//! Our own union filesystem. It serves any snapshot, because it reads only trees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use overply_tree::{Effect, Looks, Tree, TreePath};
use overply_unionfs::{Connection, Layer};

use super::mounter::{Durability, Mount, Mounter};
use crate::format::Upper;
use crate::layout::make_directory;
use crate::{Format, Result, StoreError};

pub(super) struct Fuse;

impl Mounter for Fuse {
    fn format(&self) -> Format {
        Format::Packed
    }

    fn max_lowers(&self) -> Option<usize> {
        None
    }

    fn obstacle(&self, trial: &Upper) -> Result<Option<String>> {
        let root = trial.pending.directory().join("root");
        make_directory(&root)?;
        match self.mount(trial, Vec::new(), &root, Durability::Volatile) {
            Err(StoreError::Union(error)) => Ok(Some(error.to_string())),
            mounted => mounted.map(|_| None),
        }
    }

    fn mount(
        &self,
        upper: &Upper,
        lowers: Vec<PathBuf>,
        root: &Path,
        durability: Durability,
    ) -> Result<Box<dyn Mount>> {
        serve(upper, lowers, Connection::private(root)?, durability)
    }
}

pub(crate) fn serve(
    upper: &Upper,
    below: Vec<PathBuf>,
    connection: Connection,
    durability: Durability,
) -> Result<Box<dyn Mount>> {
    let durability = match durability {
        Durability::Volatile => overply_unionfs::Durability::Volatile,
        Durability::Durable => overply_unionfs::Durability::Durable,
    };
    Ok(Box::new(overply_unionfs::Mount::new(
        Layer { below, ..upper.journaled()? },
        upper.content.clone(),
        connection,
        durability,
    )?))
}

impl Mount for overply_unionfs::Mount {
    fn is_alive(&self) -> bool {
        self.is_serving()
    }

    fn write_out(&self) -> std::io::Result<()> {
        overply_unionfs::Mount::write_out(self)
    }

    fn observations(&self) -> Option<BTreeMap<TreePath, Looks>> {
        overply_unionfs::Mount::observations(self)
    }

    fn finish(self: Box<Self>) -> Result<Option<(Tree, Vec<Effect>)>> {
        let outcome = overply_unionfs::Mount::finish(*self)?;
        Ok(Some((outcome.tree, outcome.effects)))
    }

    fn seal(self: Box<Self>) -> Result<Option<(Tree, Vec<Effect>)>> {
        let outcome = overply_unionfs::Mount::seal(*self)?;
        Ok(Some((outcome.tree, outcome.effects)))
    }
}
