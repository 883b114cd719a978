//! A cache in an OCI layout, which several builds may share under one tag.
//!
//! Each build has an entry of its own in the index, because the steps of two cannot be mixed: a key
//! holds the execution before it. Only the latest carries the tag where other tools look for it.

use std::path::Path;

use overply_image::{
    BlobSource, Descriptor, Digest, Index, LayoutWriter, Platform, annotation, limits, read_document,
};
use overply_plan::Plan;
use rayon::prelude::*;

use super::catalogue::Catalogue;
use crate::{BuildOptions, Result};

const TAG: &str = "dev.overply.cache.tag";
const PROJECT: &str = "dev.overply.cache.project";
const INSTRUCTIONS: &str = "dev.overply.cache.instructions";
const WRITTEN: &str = "dev.overply.cache.written";
/// Bounds a cache whose builds each have a directory of another name.
const OTHER_PROJECTS: usize = 16;

/// What tells one build's entry from the others.
pub(super) struct Author {
    /// The context, the Dockerfile's path, the target and the platforms.
    project: String,
    instructions: String,
    /// Milliseconds since 1970.
    started: i64,
}

impl Author {
    pub fn new(options: &BuildOptions, plans: &[Plan], started: jiff::Timestamp) -> Self {
        let targets = plans.iter().filter_map(|plan| plan.stages.last());
        let targets: String = targets.map(|stage| format!(" {} {}", stage.name, stage.platform)).collect();
        let steps = plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| &stage.steps);
        let instructions: String = steps.filter_map(|step| step.created_by.as_deref()).collect();
        let name = |text: &str| Digest::of(format!("{text}{targets}").as_bytes()).hex();
        Self {
            project: name(&options.project),
            instructions: name(&instructions),
            started: started.as_millisecond(),
        }
    }

    /// The entries with `tag`, those most like this build first.
    pub fn entries<'a>(&self, index: &'a Index, tag: &str) -> Vec<&'a Descriptor> {
        let mut entries: Vec<_> = index.manifests.iter().filter(|entry| has_tag(entry, tag)).collect();
        entries.sort_by_key(|entry| {
            (
                !has(entry, INSTRUCTIONS, &self.instructions),
                !has(entry, PROJECT, &self.project),
                -written(entry),
            )
        });
        entries
    }

    /// Lists `entry` in place of this project's earlier ones. Those that came during this build stay.
    pub fn publish(
        &self,
        path: &Path,
        tag: &str,
        mut entry: Descriptor,
        blobs: &[(&Descriptor, &dyn BlobSource)],
    ) -> Result<()> {
        let writer = LayoutWriter::create(path)?;
        blobs.par_iter().try_for_each(|(blob, source)| writer.mend_blob(*source, blob))?;
        let now = jiff::Timestamp::now().as_millisecond().to_string();
        let annotations = [
            (annotation::REF_NAME, tag),
            (TAG, tag),
            (PROJECT, &self.project),
            (INSTRUCTIONS, &self.instructions),
            (WRITTEN, &now),
        ];
        entry.annotations.extend(annotations.map(|(key, value)| (key.into(), value.into())));
        entry.platform = Some(Platform::unknown());
        let renew = |mut old: Vec<Descriptor>| {
            old.retain(|old| has(old, TAG, tag) && old.digest != entry.digest && read(old, &writer).is_ok());
            old.sort_by_key(|old| -written(old));
            let mut room = 0..OTHER_PROJECTS;
            old.retain(|old| {
                written(old) >= self.started || (!has(old, PROJECT, &self.project) && room.next().is_some())
            });
            for old in &mut old {
                old.annotations.remove(annotation::REF_NAME);
            }
            [vec![entry], old].concat()
        };
        Ok(writer.replace_entries(|old| has_tag(old, tag), renew)?)
    }
}

pub(super) fn read(entry: &Descriptor, source: &dyn BlobSource) -> Result<Catalogue> {
    Catalogue::read(&read_document(source, entry, "manifest", limits::MANIFEST_BYTES)?, source)
}

fn has(entry: &Descriptor, key: &str, value: &str) -> bool {
    entry.annotations.get(key).is_some_and(|found| found == value)
}

fn has_tag(entry: &Descriptor, tag: &str) -> bool {
    has(entry, TAG, tag) || has(entry, annotation::REF_NAME, tag)
}

fn written(entry: &Descriptor) -> i64 {
    entry.annotations.get(WRITTEN).and_then(|time| time.parse().ok()).unwrap_or(0i64).max(0)
}
