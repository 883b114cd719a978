//! Verifying a store, and dropping what is damaged and can be made again. Safe beside running builds.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::sync::Arc;

use overply_image::{Digest, VerifyingReader};
use overply_tree::{
    CHUNK_BYTES, Change, ContentId, ContentReader, FileData, LayerId, Location, Placement, Tree,
};
use rayon::prelude::*;

use crate::database::RecordSummary;
use crate::handle::Handle;
use crate::lease::Lease;
use crate::row::SnapshotRow;
use crate::{
    Blobs, Collector, Format, Held, ImageRecord, LayerForm, Record, Records, Result, Retention, SnapshotId,
};

/// The error says what is wrong with the thing that was looked at.
type Verdict = Result<(), Box<dyn Error + Send + Sync>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Problem {
    /// `database`, `blob`, `snapshot`, or the kind of a record.
    pub kind: String,
    pub name: String,
    pub detail: String,
}

#[derive(Default)]
pub struct Findings {
    pub records: u64,
    pub blobs: u64,
    pub snapshots: u64,
    pub problems: Vec<Problem>,
    /// Missing ones too.
    damaged: HashSet<Held>,
    /// Snapshots of which one or more have wrong bytes, without a hash to tell which.
    suspects: HashSet<Held>,
    /// Cache records that could serve any of those.
    unsafe_cache: Vec<RecordSummary>,
}

impl Findings {
    fn report(&mut self, kind: &str, name: impl ToString, detail: impl ToString) {
        self.problems.push(Problem { kind: kind.into(), name: name.to_string(), detail: detail.to_string() });
    }

    fn report_object(&mut self, object: Held, detail: impl ToString) {
        self.damaged.insert(object);
        match object {
            Held::Snapshot(id) => self.report("snapshot", id, detail),
            Held::Blob(digest) => self.report("blob", digest, detail),
        }
    }
}

pub struct Checker(pub(crate) Arc<Handle>);

impl Checker {
    /// Reads everything that is published.
    pub fn check(&self) -> Result<Findings> {
        self.0.flush()?;
        let mut findings = Findings::default();
        let complaints = self.0.database().complaints()?;
        if !complaints.is_empty() {
            complaints.into_iter().for_each(|complaint| findings.report("database", "overply.db", complaint));
            return Ok(findings);
        }
        // A lease of its own, which ends with the check, so that a repair can delete what it looked at.
        let lease = Lease::new(self.0.layout().leases())?;
        let records = self.0.database().summaries()?;
        let objects = Collector(self.0.clone()).objects()?;
        let held = records.iter().flat_map(|record| record.holds.iter().copied());
        let wanted: HashSet<Held> = objects.all().chain(held).collect();
        wanted.iter().try_for_each(|object| lease.add(*object))?;
        self.check_objects(&wanted, &mut findings)?;
        self.check_built_layers(&wanted, &mut findings)?;

        for record in records {
            let Some((kind, key, is_json)) = self.0.database().describe_record(&record)? else { continue };
            findings.records += 1;
            let (reached, _) = objects.reach(&record.holds, &HashSet::new());
            let is_damaged = !reached.is_disjoint(&findings.damaged);
            if !is_json {
                findings.report(&kind, &key, "its record is not JSON");
            } else if is_damaged && record.kept {
                findings.report(&kind, &key, "it needs a damaged blob or snapshot");
            }
            if !record.kept && (!is_json || is_damaged || !reached.is_disjoint(&findings.suspects)) {
                findings.unsafe_cache.push(record);
            }
        }
        findings.problems.sort();
        Ok(findings)
    }

    /// Drops damaged cache, and the unpacked files of images whose layers are whole. Images,
    /// containers and volumes stay, with all that they need.
    pub fn repair(&self, findings: &Findings) -> Result<()> {
        if findings.damaged.is_empty() && findings.unsafe_cache.is_empty() {
            return Ok(());
        }
        self.0.database().evict(&findings.unsafe_cache.iter().collect::<Vec<_>>())?;
        let objects = Collector(self.0.clone()).objects()?;
        let is_whole =
            |holds: &[Held]| objects.reach(holds, &HashSet::new()).0.is_disjoint(&findings.damaged);
        for (key, image) in Records(self.0.clone()).list::<ImageRecord>()? {
            let packed = ImageRecord { snapshot: None, ..image.clone() };
            if !is_whole(&image.holds()) && is_whole(&packed.holds()) {
                Records(self.0.clone()).put(&key, &packed)?;
            }
        }
        Collector(self.0.clone()).collect(Retention::Everything).map(drop)
    }

    /// An object that was collected before it was leased is no problem, because nothing holds it.
    fn check_objects(&self, objects: &HashSet<Held>, findings: &mut Findings) -> Result<()> {
        let rows: HashMap<_, _> =
            self.0.database().snapshots()?.into_iter().map(|row| (row.id, row)).collect();
        if !rows.is_empty() {
            self.0.data()?;
        }
        let verify = |&object: &Held| match object {
            Held::Snapshot(id) => rows.get(&id).map(|row| self.verify_snapshot(row, &rows)),
            Held::Blob(digest) => self.0.layout().blob(digest).exists().then(|| self.verify_blob(digest)),
        };
        let verdicts: Vec<_> = objects.par_iter().map(|object| (*object, verify(object))).collect();
        for (object, verdict) in verdicts {
            *if matches!(object, Held::Blob(_)) { &mut findings.blobs } else { &mut findings.snapshots } +=
                u64::from(verdict.is_some());
            match verdict {
                Some(Err(error)) => findings.report_object(object, error),
                None if self.is_lost(object)? => findings.report_object(object, "it is missing"),
                _ => {}
            }
        }
        Ok(())
    }

    /// In this order, because an object is published no later than the record that holds it.
    fn is_lost(&self, object: Held) -> Result<bool> {
        let is_held = self.0.database().is_held(object)?;
        Ok(is_held
            && match object {
                Held::Snapshot(id) => self.0.database().snapshot(id)?.is_none(),
                Held::Blob(digest) => !self.0.layout().blob(digest).exists(),
            })
    }

    fn verify_blob(&self, digest: Digest) -> Verdict {
        Ok(VerifyingReader::new(Blobs(self.0.clone()).file(digest)?, digest, None).finish()?)
    }

    /// Looks at what the snapshot adds. Those beneath it have their own turn.
    fn verify_snapshot(&self, row: &SnapshotRow, rows: &HashMap<SnapshotId, SnapshotRow>) -> Verdict {
        if let Some(lost) = row.needs().find(|id| !rows.contains_key(id)) {
            return Err(format!("its parent {lost} is missing").into());
        }
        let data = self.0.data()?;
        overply_disk::open_directory(&data.directory(row.id).join("fs"))?;
        if row.is_writable {
            return Ok(());
        }
        let read = |id: SnapshotId| overply_tree::read_index(data.layers.clone(), id.layer());
        let below = row.stacks_on.map_or_else(|| Ok(Tree::default()), read)?;
        overply_tree::diff(&below, &read(row.id)?)?.par_iter().try_for_each(|change| {
            let Some(mut file) = change.entry().and_then(|entry| entry.file()).cloned() else {
                return Ok(());
            };
            if row.format == Format::Plain {
                // A mount shows this copy, wherever the index points.
                let (layer, path) = (row.id.layer(), change.path().clone());
                file.placement = Placement::Whole(Location { layer, path, offset: 0 });
            } else if !layers_of(&file).contains(&row.id.layer()) {
                return Ok(());
            }
            verify_file(&*data.layers, &file).map_err(|error| format!("{}: {error}", change.path()).into())
        })
    }

    /// Files that a RUN step wrote have no hash of their own, but the layer that they are in has one.
    fn check_built_layers(&self, leased: &HashSet<Held>, findings: &mut Findings) -> Result<()> {
        let mut matches: HashMap<Digest, bool> = HashMap::new();
        // A record that cannot be read is reported with the others.
        for (key, image) in Records(self.0.clone()).list::<ImageRecord>().unwrap_or_default() {
            if !image.holds().iter().all(|held| leased.contains(held) && !findings.damaged.contains(held)) {
                continue;
            }
            for layer in &image.layers {
                let LayerForm::Deferred { changes: listing, clamp_mtime, .. } = layer.form else { continue };
                // The image may have been removed and collected before it was leased.
                let Ok(bytes) = Blobs(self.0.clone()).read(listing) else { continue };
                let (changes, content) =
                    (overply_tree::decode_changes(&bytes)?, self.0.data()?.layers.clone());
                let is_same = || {
                    overply_image::layer::diff_id(&changes, &*content, clamp_mtime)
                        .is_ok_and(|plain| plain.diff_id == layer.diff_id)
                };
                if !*matches.entry(listing).or_insert_with(is_same) {
                    let files = changes.iter().filter_map(Change::entry).filter_map(|entry| entry.file());
                    findings
                        .suspects
                        .extend(files.flat_map(layers_of).map(|id| Held::Snapshot(SnapshotId(id.0))));
                    let detail = format!("the files of its layer {} have changed", layer.diff_id.short());
                    findings.report(ImageRecord::KIND, &key, detail);
                }
            }
        }
        Ok(())
    }
}

fn verify_file(content: &dyn ContentReader, file: &FileData) -> Verdict {
    let found = file.hash(content)?;
    match file.id {
        Some(id) if id != found && id != first_release_id(content, file)? => {
            Err("its bytes have changed".into())
        }
        _ => Ok(()),
    }
}

/// Version 0.1 hashed a run of zeros whole, however long.
fn first_release_id(content: &dyn ContentReader, file: &FileData) -> std::io::Result<ContentId> {
    let (mut hasher, mut buffer) = (blake3::Hasher::new(), vec![0; CHUNK_BYTES]);
    for position in (0..file.size).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..(file.size - position).min(CHUNK_BYTES as u64) as usize];
        content.read_at(file, position, chunk)?;
        hasher.update(chunk);
    }
    Ok(hasher.finalize().into())
}

fn layers_of(file: &FileData) -> Vec<LayerId> {
    match &file.placement {
        Placement::Whole(location) => vec![location.layer],
        Placement::Extents(extents) => extents.iter().map(|extent| extent.location.layer).collect(),
        Placement::Host { .. } => Vec::new(),
    }
}
