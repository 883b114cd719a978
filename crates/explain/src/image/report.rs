//! The totals per layer and per cause. Field names are those of the JSON output.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use overply_image::{Digest, History, Image};
use overply_packages::cache_holding;
use overply_tree::TreePath;
use serde::Serialize;
use strum::VariantArray;

use super::advice::{self, Blame};
use super::file::{Cause, StoredFile};
use super::replay::Replayed;
use super::worst_paths::{DirectoryCounts, WorstPath, worst_paths};
use crate::paths::absolute;

/// From this size on, copying a file up takes long enough to notice.
const LARGE_FILE_BYTES: u64 = 32_000_000;
const MAX_LARGE_FILES: usize = 20;

/// Sizes are of file contents before compression, except `blob_bytes`. Layers count from 1.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub image: String,
    pub id: Digest,
    pub platform: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub layers: Vec<LayerReport>,
    /// Largest first, but those of the base image last.
    pub findings: Vec<Finding>,
    /// Largest first.
    pub large_files: Vec<LargeFile>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub files: u64,
    pub bytes: u64,
    pub live_bytes: u64,
    pub dead_bytes: u64,
    /// The dead bytes that a later layer hides. The others are in the final filesystem.
    pub hidden_bytes: u64,
    /// Has every cause.
    pub dead_by_cause: BTreeMap<Cause, u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LayerReport {
    pub layer: usize,
    pub digest: Digest,
    pub blob_bytes: u64,
    /// Empty where the image's history does not say.
    pub instruction: String,
    #[serde(flatten)]
    pub totals: Totals,
}

/// The files of `layer` that are dead for one cause, through the instruction of `by_layer`.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub layer: usize,
    pub by_layer: usize,
    pub files: u64,
    pub bytes: u64,
    pub paths: Vec<WorstPath>,
    /// Whether only another base image would remove them, as far as the history shows.
    pub in_base: bool,
    pub fix: String,
}

/// A file that OverlayFS would copy whole at a container's first write to it.
#[derive(Clone, Debug, Serialize)]
pub struct LargeFile {
    pub path: String,
    pub layer: usize,
    pub bytes: u64,
}

impl Totals {
    fn of(files: &[StoredFile]) -> Self {
        let dead_by_cause = Cause::VARIANTS.iter().map(|&cause| (cause, 0)).collect();
        let mut totals = Self { files: files.len() as u64, dead_by_cause, ..Self::default() };
        for file in files {
            totals.bytes += file.size;
            totals.hidden_bytes += file.death.filter(|death| death.by > file.layer).map_or(0, |_| file.size);
            match file.death {
                Some(death) => *totals.dead_by_cause.entry(death.cause).or_default() += file.size,
                None => totals.live_bytes += file.size,
            }
        }
        Self { dead_bytes: totals.bytes - totals.live_bytes, ..totals }
    }

    pub fn dead_percent(&self) -> f64 {
        100.0 * self.dead_bytes as f64 / self.bytes.max(1) as f64
    }
}

pub(super) fn report(image: &Image, name: &str, replayed: &Replayed) -> Report {
    let all = &replayed.files[..];
    let base_layers = base_layers(&image.config().history);
    let mut history = image.config().layer_history();
    let (mut layers, mut findings) = (Vec::new(), Vec::new());
    for (blob, position) in image.layers().iter().zip(0..) {
        let start = |layer| all.partition_point(|file| file.layer < layer);
        let files = &all[start(position)..start(position + 1)];
        let instruction = history.next().map(describe).unwrap_or_default();
        findings.extend(findings_in(files, all, &instruction, base_layers));
        layers.push(LayerReport {
            layer: position as usize + 1,
            digest: blob.digest,
            blob_bytes: blob.size,
            instruction,
            totals: Totals::of(files),
        });
    }
    findings.sort_by_key(|finding| (finding.in_base, Reverse(finding.bytes)));
    Report {
        image: name.to_owned(),
        id: image.id(),
        platform: image.platform().to_string(),
        totals: Totals::of(all),
        layers,
        findings,
        large_files: large_files(image, replayed),
    }
}

/// A base image ends with its CMD or ENTRYPOINT, and a Dockerfile seldom has layers after its own.
fn base_layers(history: &[History]) -> u32 {
    let (mut layers, mut at_last_command, mut base) = (0, 0, 0);
    for entry in history {
        if !entry.empty_layer {
            (layers, base) = (layers + 1, at_last_command);
        } else if ["CMD ", "ENTRYPOINT "].iter().any(|keyword| describe(entry).starts_with(keyword)) {
            at_last_command = layers;
        }
    }
    base
}

/// `layer` has the files that `instruction` made.
fn findings_in(
    layer: &[StoredFile],
    all: &[StoredFile],
    instruction: &str,
    base_layers: u32,
) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<&StoredFile>> = BTreeMap::new();
    for file in layer.iter().filter(|file| file.size > 0) {
        if let Some(death) = file.death {
            let cache = cache_holding(file.path.as_bytes()).map(|(.., directory)| directory);
            groups.entry((death.by, death.cause, cache)).or_default().push(file);
        }
    }
    if groups.is_empty() {
        return Vec::new();
    }
    let counts = DirectoryCounts::of(layer.iter());
    let finding = |((by, cause, _), dead): ((u32, Cause, _), Vec<&StoredFile>)| {
        let blame = Blame { cause, by, dead: &dead, all, instruction, base_layers };
        Finding {
            cause,
            layer: dead[0].layer as usize + 1,
            by_layer: by as usize + 1,
            files: dead.len() as u64,
            bytes: dead.iter().map(|file| file.size).sum(),
            paths: worst_paths(&dead, &counts, all),
            in_base: blame.is_in_base(),
            fix: advice::fix(&blame),
        }
    };
    groups.into_iter().map(finding).collect()
}

/// Files under a VOLUME are left out, because containers write to the volume's copy.
fn large_files(image: &Image, replayed: &Replayed) -> Vec<LargeFile> {
    let volumes: Vec<TreePath> = image.config().config.volumes.keys().map(TreePath::new).collect();
    let mut large: Vec<LargeFile> = (replayed.visible.iter())
        .filter_map(|(name, &id)| Some((&name.0, &replayed.files[id? as usize])))
        .filter(|(path, file)| {
            file.size >= LARGE_FILE_BYTES && !volumes.iter().any(|dir| path.starts_with(dir))
        })
        .map(|(path, file)| LargeFile {
            path: absolute(path.as_bytes()),
            layer: file.layer as usize + 1,
            bytes: file.size,
        })
        .collect();
    large.sort_by_key(|file| Reverse(file.bytes));
    large.truncate(MAX_LARGE_FILES);
    large
}

/// `docker import` leaves only a comment.
fn describe(entry: &History) -> String {
    if entry.created_by.is_empty() { entry.comment.clone() } else { instruction(&entry.created_by) }
}

/// Undoes what builders add to an instruction when they record it.
fn instruction(created_by: &str) -> String {
    const SHELL: &str = "/bin/sh -c ";
    let text = created_by.trim().trim_end_matches("# buildkit").trim_end();
    let rest = text.strip_prefix("RUN ").unwrap_or(text);
    // `|2 A=1 B=2` before the shell lists the build arguments.
    let command = if rest.starts_with('|') {
        rest.split_once(SHELL).map(|parts| parts.1)
    } else {
        rest.strip_prefix(SHELL)
    };
    match command.map(|command| (command, command.strip_prefix("#(nop)"))) {
        Some((_, Some(other))) => other.trim_start().to_owned(),
        Some((command, None)) => format!("RUN {command}"),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recorded_instructions_read_as_they_were_written() {
        for (recorded, written) in [
            ("RUN /bin/sh -c mv a b # buildkit", "RUN mv a b"),
            ("RUN |1 A=1 /bin/sh -c mv a b # buildkit", "RUN mv a b"),
            ("|1 A=1 /bin/sh -c mv a b", "RUN mv a b"),
            ("/bin/sh -c #(nop) COPY dir:1 in / ", "COPY dir:1 in /"),
            ("COPY . /app # buildkit", "COPY . /app"),
            ("RUN make", "RUN make"),
        ] {
            assert_eq!(instruction(recorded), written);
        }
    }
}
