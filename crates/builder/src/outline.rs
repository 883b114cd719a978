//! The tree of a state whose files are still in a registry, read from the outlines in a shared cache.
//!
//! COPY and WORKDIR need their parent's tree, but none of its bytes. Where they end an image, they are executed
//! *alone*: on the outline, into a snapshot of just their changes. The layers beneath are then never fetched.

use std::collections::HashMap;

use overply_image::Digest;
use overply_store::{ACCOUNT_FILES, StagingFile, TreeLayer, is_hollow};
use overply_tree::{Tree, TreePath};
use parking_lot::Mutex;

use crate::services::Services;
use crate::shared_cache::SharedCache;
use crate::state::State;
use crate::{BuildError, Result};

pub(crate) struct Outlines<'a> {
    services: &'a Services,
    shared: &'a SharedCache,
    /// By the state's id, each with the file that has the bytes that it did bring.
    known: Mutex<HashMap<Digest, (Tree, Option<StagingFile>)>>,
}

impl<'a> Outlines<'a> {
    pub fn new(services: &'a Services, shared: &'a SharedCache) -> Self {
        Self { services, shared, known: Mutex::default() }
    }

    /// `None` if only the layers themselves can tell, or hold the accounts.
    pub fn with_accounts(&self, state: &State) -> Result<Option<Tree>> {
        let Some(tree) = self.tree(state)? else { return Ok(None) };
        for path in ACCOUNT_FILES {
            let found = tree.resolve(&TreePath::new(path)).and_then(|path| tree.get(&path));
            if found.is_ok_and(|node| node.is_some_and(|node| is_hollow(&node.entry))) {
                return Ok(None);
            }
        }
        Ok(Some(tree))
    }

    /// `None` if only the layers themselves can tell.
    pub fn tree(&self, state: &State) -> Result<Option<Tree>> {
        let (services, mut state, mut unread) = (self.services, state.clone(), Vec::new());
        let start = loop {
            let id = state.id();
            if let Some((tree, _)) = self.known.lock().get(&id) {
                break tree.clone();
            }
            if state.is_at_hand(services)? {
                break state.snapshot(services)?.tree().clone();
            }
            let Some(step) = state.steps.pop() else {
                let Some(outline) = self.shared.base_outline(id) else { return Ok(None) };
                unread.push((id, TreeLayer::Outline(outline)));
                break Tree::default();
            };
            if let Some((changes, _)) = step.lone_changes(&services.store)? {
                let Some(mut tree) = self.tree(&state)? else { return Ok(None) };
                tree.apply(&changes)?;
                self.known.lock().insert(id, (tree.clone(), None));
                break tree;
            }
            let Some(layer) = self.shared.tree_layer(&step) else { return Ok(None) };
            unread.push((id, layer));
        };
        let (ids, layers): (Vec<_>, Vec<_>) = unread.into_iter().rev().unzip();
        if layers.is_empty() {
            return Ok(Some(start));
        }
        let read = || services.store.layers().read_trees(&start, &layers).map_err(BuildError::CachedLayer);
        let trees = services.reporter.task("fetch the lists of cached files", read)?;
        let last = trees.last().map(|(tree, _)| tree.clone());
        for (id, (tree, file)) in ids.into_iter().zip(trees) {
            self.known.lock().entry(id).or_insert((tree, Some(file)));
        }
        Ok(last)
    }
}
