//! Directories that are seldom meant to be copied.

use std::collections::BTreeMap;

use overply_dockerfile::{Span, path};
use overply_plan::{CopyOp, CopySource};

use crate::follow::{Files, child, is_within, parent};
use crate::{Cost, Finding, Level, Rule};

/// Each name, and the files of which one must lie beside it if the name alone proves nothing.
const CLUTTER: [(&str, &[&str]); 16] = [
    (".git", &[]),
    (".hg", &[]),
    (".svn", &[]),
    ("node_modules", &[]),
    (".m2", &[]),
    (".gradle", &[]),
    (".venv", &[]),
    (".tox", &[]),
    (".terraform", &[]),
    (".mypy_cache", &[]),
    (".pytest_cache", &[]),
    ("__pycache__", &[]),
    ("venv", &["venv/pyvenv.cfg"]),
    ("target", &["Cargo.toml"]),
    (".cache", &[]),
    (VENDOR, &["go.mod", "composer.json", "Gemfile", "vendor/modules.txt", "vendor/autoload.php"]),
];
/// Some projects build from it on purpose.
const VENDOR: &str = "vendor";

/// `taken` has the paths that `copy` takes from `context`. What a source names outright is wanted.
pub(crate) fn clutter(
    copy: &CopyOp,
    span: Span,
    taken: &[&str],
    context: &Files,
    shipped: bool,
) -> Vec<Finding> {
    let is_named = |directory: &str| {
        copy.sources
            .iter()
            .any(|source| matches!(source, CopySource::Path { path, .. } if is_within(path, directory)))
    };
    let is_clutter = |directory: &str| {
        let Some((name, markers)) = CLUTTER.iter().find(|(name, _)| *name == path::file_name(directory))
        else {
            return false;
        };
        let has_marker =
            markers.iter().any(|marker| context.get(&child(parent(directory), marker)).is_some());
        (markers.is_empty() || has_marker || (*name == VENDOR && parent(directory) == "/"))
            && !is_named(directory)
    };

    let mut by_name: BTreeMap<&str, BTreeMap<&str, Cost>> = BTreeMap::new();
    for path in taken {
        let mut ancestors = path.match_indices('/').skip(1).map(|(end, _)| path.split_at(end).0);
        if let Some((directory, file)) =
            ancestors.find(|directory| is_clutter(directory)).zip(context.get(path))
        {
            *by_name.entry(path::file_name(directory)).or_default().entry(directory).or_default() +=
                file.cost();
        }
    }

    let finding = |(name, directories): (&str, BTreeMap<&str, Cost>)| {
        let cost: Cost = directories.values().copied().sum();
        let level = if shipped { cost.as_waste() } else { cost.as_delay() }?;
        let (what, line) = match directories.keys().collect::<Vec<_>>().as_slice() {
            [only] => (only.trim_start_matches('/').to_owned(), only.trim_start_matches('/').to_owned()),
            all => (format!("{} {name} directories", all.len()), format!("**/{name}")),
        };
        let message = format!("this {} takes {cost} from {what}", if copy.is_add { "ADD" } else { "COPY" });
        let help = format!("unless the build needs it, add `{line}` to .dockerignore");
        let level = if name == VENDOR { Level::Note } else { level };
        Some(Finding::new(Rule::ContextClutter, level, span, message, help).costing(cost))
    };
    by_name.into_iter().filter_map(finding).collect()
}
