//! Package managers' caches that stay in a layer, or that a later layer empties in vain.

use std::collections::{BTreeMap, BTreeSet};

use overply_dockerfile::path;
use overply_packages::{Cache, MANAGERS, Manager};

use super::shipped_run::{ShippedRun, too_late};
use crate::follow::{Call, is_within, mount_target};
use crate::{Finding, Level, Rule};

/// What a stage has done to caches so far.
#[derive(Clone, Default)]
pub(crate) struct Caches {
    /// The line that left each in a layer, by its first place.
    left: BTreeMap<&'static str, usize>,
    /// Those that an earlier RUN filled, whether or not it left them.
    filled: BTreeSet<&'static str>,
    /// The managers whose settings for the cache were changed.
    configured: BTreeSet<&'static str>,
}

impl Caches {
    pub fn check(&mut self, step: &ShippedRun<'_>) -> Vec<Finding> {
        let configures = |call: &&Call| {
            let names_cache = || call.args.iter().any(|arg| arg.to_lowercase().contains("cache"));
            call.is_one_of(&["set version *"]) || (call.is_one_of(&["config *", "env -w *"]) && names_cache())
        };
        let managers = step.trace.calls.iter().filter(configures).filter_map(Call::manager);
        self.configured.extend(managers.map(|manager| manager.name));
        let mut findings = Vec::new();
        for manager in MANAGERS {
            for cache in manager.caches.iter().filter(|cache| !cache.filled_by.is_empty()) {
                findings.extend(self.check_cache(manager, cache, step));
            }
        }
        findings
    }

    fn check_cache(
        &mut self,
        manager: &Manager,
        cache: &'static Cache,
        step: &ShippedRun<'_>,
    ) -> Option<Finding> {
        let (calls, place) = (&step.trace.calls, *cache.places.first()?);
        let is_mounted =
            step.run.mounts.iter().filter_map(mount_target).any(|target| may_name(cache, manager, target));
        if is_mounted || self.configured.contains(manager.name) || manager.needs(cache, step.start) {
            return None;
        }
        let runs =
            |call: &Call, commands| manager.programs.contains(&call.tool()) && call.is_one_of(commands);
        // `GOPATH=/go` moves nothing.
        let is_usual = |sign: &str| step.around.variables.get(sign).is_some_and(|value| names(cache, value));
        let unless = Vec::from_iter(cache.unless.iter().copied().filter(|sign| !is_usual(sign)));
        let is_full = cache.is_filled_once && self.filled.contains(place);
        let fills = |call: &Call| {
            !is_full
                && runs(call, cache.filled_by)
                && call.manager().is_some()
                && !call.shows(&unless, step.around)
                && !call.names_only_files()
        };
        let empties = |call: &Call| {
            runs(call, cache.emptied_by) || removed_by(call).iter().any(|text| names(cache, text))
        };
        let Some(last) = calls.iter().rposition(fills) else {
            let call = calls.iter().find(|call| empties(call))?;
            return Some(too_late(call, &format!("the cache of {}", manager.name), self.left.remove(place)?));
        };

        self.filled.insert(place);
        let may_empty = |call: &Call| {
            let script =
                call.written.iter().take(2).any(|word| word.contains("clean")) && call.manager().is_none();
            empties(call) || script || removed_by(call).iter().any(|text| may_name(cache, manager, text))
        };
        let is_trapped = calls.iter().any(|call| call.program == "trap");
        if calls[last + 1..].iter().any(may_empty) || is_trapped || !step.trace.unparsed.is_empty() {
            self.left.remove(place);
            return None;
        }
        let call = &calls[last];
        self.left.insert(place, call.place.span.position(step.source).0);
        let message = format!(
            "{}{} leaves its cache in the image, usually in {place}",
            call.tool(),
            call.place.in_script()
        );
        let help = format!("in this RUN, {}; or mount the cache with `RUN --mount=type=cache`", cache.remedy);
        Some(Finding::new(Rule::PackageCache, Level::Note, call.place.span, message, help))
    }
}

/// What an rm or a find may delete, as it was written and as it was expanded.
fn removed_by(call: &Call) -> Vec<String> {
    let deletes = call.args.iter().any(|arg| arg == "-delete" || arg == "rm");
    if call.program != "rm" && !(call.program == "find" && deletes) {
        return Vec::new();
    }
    let expanded = call.operands(&[]).into_iter().map(|arg| arg.trim_start_matches('\0'));
    let written = call.written.iter().map(|word| word.replace(['"', '\''], ""));
    expanded.filter_map(|arg| call.path(arg)).chain(written).collect()
}

/// Whether a path, as written, is the cache, a part of it or a directory above it.
fn names(cache: &Cache, text: &str) -> bool {
    let stem = text.split(['*', '?']).next().unwrap_or_default().trim_end_matches('/');
    let homes = ["~", "$HOME", "${HOME}", "/root"];
    let in_home = homes.iter().find_map(|home| stem.strip_prefix(home)).or_else(|| {
        let rest = stem.strip_prefix("/home/")?;
        Some(rest.trim_start_matches(|character| character != '/'))
    });
    let overlaps = |place: &str, stem: &str| is_within(place, stem) || is_within(stem, place);
    cache.places.iter().any(|place| match place.strip_prefix('~') {
        // `~/*` leaves hidden names alone.
        Some(place) => {
            in_home.is_some_and(|stem| overlaps(place, stem) && !(stem.is_empty() && text.ends_with('*')))
        }
        None => stem.starts_with('/') && overlaps(place, stem),
    })
}

/// Also allows for variables, lists in braces, and homes or prefixes that are not the usual ones.
fn may_name(cache: &Cache, manager: &Manager, text: &str) -> bool {
    let text_lower = text.to_lowercase();
    let mentions = |word: &&str| text_lower.contains(word);
    let before_braces = text.split('{').next().unwrap_or_default().trim_end_matches('/');
    let has_own_part = |place: &&str| {
        let part = place
            .strip_prefix("~/")
            .map_or(path::file_name(place), |rest| rest.split('/').next().unwrap_or(rest));
        text.split('/').skip(1).any(|other| other == part)
            && (part != ".cache" || text.ends_with(part) || text.contains(path::file_name(place)))
    };
    names(cache, text)
        || names(cache, before_braces)
        || cache.places.iter().any(has_own_part)
        || (text.contains(['$', '`']) && ["cache"].iter().chain(manager.programs).any(mentions))
}
