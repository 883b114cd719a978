//! A step's trace, for another store: see [`crate::reuse`].

use overply_disk::OrDiskError;
use overply_image::{Compression, Digest, limits};
use overply_store::{Layer, Purpose, Snapshot, StagingFile, StepLayer};
use overply_tree::{Change, Entry, Kind, Meta, Observations, Tree, TreePath};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Result;
use crate::reader::Reader;
use crate::records::Trace;
use crate::services::Services;

const FILE: &str = "observations";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SharedTrace {
    pub binds: Vec<Digest>,
    /// A layer with one file, because some registries take nothing else.
    pub(super) observations: Layer,
    /// All that the step did but move directories. Mostly that is the step's own layer.
    pub changes: StepLayer,
}

impl SharedTrace {
    /// `layer_of` makes a layer of changes whose files lie in a snapshot.
    pub(super) fn of(
        services: &Services,
        trace: &Trace,
        compression: Compression,
        layer_of: impl FnOnce(Vec<Change>, &Snapshot) -> Result<StepLayer>,
    ) -> Result<Self> {
        let (store, reader) = (&services.store, Reader::new(services));
        let (observations, before, after) = trace.open(store)?;
        let bytes = observations.encode_with_excerpt(before.tree(), &reader)?;
        let mut staging = StagingFile::new(store.snapshots())?;
        let file = staging.add(bytes.len() as u64, &mut &bytes[..]).or_cannot("store", "a trace")?;
        let entry = Entry::new(Meta::with_mode(0o644), Kind::File(file));
        let changes = vec![Change::Put { path: TreePath::new(FILE), entry }];
        let holder = store.snapshots().write_changes(&Snapshot::default(), changes, &reader, false)?.snapshot;
        let stored = overply_tree::diff(&Tree::default(), holder.tree())?;
        Ok(Self {
            binds: trace.binds.clone(),
            observations: store.layers().build(&stored, &holder, &reader, None, Some(compression))?,
            changes: layer_of(
                overply_tree::diff(&observations.moved(before.tree())?, after.tree())?,
                &after,
            )?,
        })
    }

    /// With an excerpt of the tree that they were made on.
    pub fn fetch_observations(&self, services: &Services) -> Result<(Observations, Tree)> {
        let unpacker = services.store.unpacker().for_purpose(Purpose::Reading);
        let holder = unpacker.filesystem(std::slice::from_ref(&self.observations), None)?;
        Trace::decode(Reader::new(services).read_path(holder.tree(), FILE, limits::NAME_BYTES)?.as_deref())
    }

    pub(super) fn layers(&mut self) -> impl Iterator<Item = &mut Layer> {
        let StepLayer { layer, lenders, outline } = &mut self.changes;
        [&mut self.observations, layer].into_iter().chain(lenders).chain(outline)
    }

    /// One that cannot be read costs its step nothing else.
    pub(super) fn if_known<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
        Ok(Self::deserialize(serde_json::Value::deserialize(input)?).ok())
    }
}
