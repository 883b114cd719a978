//! What a step or a container did to its filesystem, and what that adds up to.

use crate::{Totals, TreePath};

/// It displays as the name that JSON output has.
#[derive(Clone, Debug, PartialEq, Eq, strum_macros::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Added,
    /// `was` is the path in the parent's tree, which differs beneath a moved directory.
    Deleted {
        was: TreePath,
    },
    /// Renamed or linked without copying. `from` is the path in the parent's tree.
    Moved {
        from: TreePath,
    },
    MetadataOnly,
    /// A file of the parent that now has data in this layer.
    CopiedUp,
}

/// A moved or deleted directory is one effect, with the totals of all beneath it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub path: TreePath,
    pub cause: Cause,
    pub entries: u64,
    pub bytes: u64,
}

impl Effect {
    pub fn new(path: TreePath, cause: Cause, totals: Totals) -> Self {
        Self { path, cause, entries: totals.entries, bytes: totals.bytes }
    }
}

/// Sorts `effects` by path, and takes what was moved away out of what counts as deleted.
pub fn settle_effects(effects: &mut Vec<Effect>) {
    let mut moved: Vec<(TreePath, u64, u64)> = effects
        .iter()
        .filter_map(|effect| match &effect.cause {
            Cause::Moved { from } => Some((from.clone(), effect.entries, effect.bytes)),
            _ => None,
        })
        .collect();
    moved.sort();
    effects.retain_mut(|effect| {
        let Cause::Deleted { was } = &effect.cause else { return true };
        let first = moved.partition_point(|(from, ..)| from < was);
        let mut outermost: Option<&TreePath> = None;
        for (from, entries, bytes) in moved[first..].iter().take_while(|(from, ..)| from.starts_with(was)) {
            if !outermost.is_some_and(|outer| from.starts_with(outer)) {
                outermost = Some(from);
                effect.entries = effect.entries.saturating_sub(*entries);
                effect.bytes = effect.bytes.saturating_sub(*bytes);
            }
        }
        effect.entries > 0
    });
    effects.sort_by(|left, right| left.path.cmp(&right.path));
}

/// Entries and bytes by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Costs {
    pub added: Totals,
    pub moved: Totals,
    pub metadata_only: Totals,
    pub copied_up: Totals,
    pub deleted: Totals,
}

impl Costs {
    pub fn of(effects: &[Effect]) -> Self {
        let mut costs = Self::default();
        for effect in effects {
            *match effect.cause {
                Cause::Added => &mut costs.added,
                Cause::Moved { .. } => &mut costs.moved,
                Cause::MetadataOnly => &mut costs.metadata_only,
                Cause::CopiedUp => &mut costs.copied_up,
                Cause::Deleted { .. } => &mut costs.deleted,
            } += Totals { entries: effect.entries, bytes: effect.bytes, longest_path: 0 };
        }
        costs
    }
}
