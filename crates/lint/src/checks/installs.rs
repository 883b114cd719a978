//! Installs that every edit to the source runs again.

use std::collections::BTreeSet;

use overply_dockerfile::{Span, path};
use overply_packages::{Install, Needs};
use overply_plan::{CopyOp, CopySource, Mount, RunOp};

use crate::follow::{Call, Files, Surroundings, Trace, ancestors, child, parent};
use crate::{Cost, Finding, Level, Rule};

/// A COPY of fewer files is taken to be a deliberate one of manifests.
const FEWEST_FILES: u64 = 5;
/// The whole context holds the Dockerfile and a manifest, if nothing else.
const FEWEST_IN_CONTEXT: u64 = 3;

#[derive(Clone)]
struct DirectoryCopy {
    span: Span,
    step: usize,
    cost: Cost,
    is_whole_context: bool,
    /// Other directories, such as `patches`, may be what the install needs.
    is_source: bool,
}

/// What a stage has copied and installed so far.
#[derive(Clone, Default)]
pub(crate) struct Installs {
    copies: Vec<DirectoryCopy>,
    /// A second install after the source is there is deliberate.
    seen: BTreeSet<&'static str>,
}

impl Installs {
    pub fn note_copy(&mut self, copy: &CopyOp, span: Span, step: usize, taken: &[&str], context: &Files) {
        let directories = copy.sources.iter().filter_map(|source| match source {
            CopySource::Path { path, .. } if context.is_directory(path) => Some(path.as_str()),
            _ => None,
        });
        let directories: Vec<&str> = directories.collect();
        let cost: Cost = taken.iter().filter_map(|path| context.get(path)).map(|file| file.cost()).sum();
        let is_whole_context = directories.contains(&"/");
        let is_source = is_whole_context || directories.iter().any(|path| path::file_name(path) == "src");
        let fewest = if is_whole_context { FEWEST_IN_CONTEXT } else { FEWEST_FILES };
        if !directories.is_empty() && cost.files >= fewest {
            self.copies.push(DirectoryCopy { span, step, cost, is_whole_context, is_source });
        }
    }

    pub fn check(
        &mut self,
        trace: &Trace,
        run: &RunOp,
        around: Surroundings<'_>,
        source: &str,
    ) -> Vec<Finding> {
        let has_cache = run.mounts.iter().any(|mount| matches!(mount, Mount::Cache(_)));
        let mut findings = Vec::new();
        for call in &trace.calls {
            let Some((manager, install)) = call.manager().zip(call.install(around)) else { continue };
            let is_system = install.needs == Needs::Nothing;
            let is_first = if is_system { findings.is_empty() } else { self.seen.insert(manager.name) };
            let manifests = manifests(call, install, around.files);
            let culprit = self.copies.iter().find(|copy| match manifests.first() {
                Some(manifest) => {
                    copy.is_source || around.files.get(manifest).is_some_and(|file| file.step == copy.step)
                }
                None => is_system && copy.is_whole_context,
            });
            let Some(copy) = culprit.filter(|_| is_first && !has_cache) else { continue };
            let message = format!(
                "{}{} fetches its packages again after every edit to the {} copied on line {}",
                call.title(),
                call.place.in_script(),
                copy.cost,
                copy.span.position(source).0,
            );
            let names: Vec<&str> = manifests.iter().map(|manifest| path::file_name(manifest)).collect();
            let help = match is_system {
                true => "install the packages before that COPY".to_owned(),
                false => format!(
                    "copy only {}, run {}, and then copy the rest",
                    names.join(" and "),
                    install.alone
                ),
            };
            let level = if call.place.script.is_some() { Level::Note } else { Level::Warning };
            findings.push(
                Finding::new(Rule::CopyBeforeInstall, level, call.place.span, message, help)
                    .costing(copy.cost),
            );
        }
        findings
    }
}

/// The known files that the install reads, the one that it needs first. They lie where an argument names one or
/// their directory, or else in or above the working directory.
fn manifests(call: &Call, install: &Install, files: &Files) -> Vec<String> {
    let known = |name: &str| call.path(name).filter(|path| files.get(path).is_some());
    let (needed, others) = match install.needs {
        Needs::Nothing => return Vec::new(),
        Needs::Requirements => return Vec::from_iter(call.value('r', "requirement").and_then(known)),
        Needs::Manifests(needed, others) => (needed, others),
    };
    let within = |directory: &str, patterns: &[&str]| -> Vec<String> {
        patterns.iter().flat_map(|pattern| files.glob(&child(directory, pattern), true)).collect()
    };
    let arguments = Vec::from_iter(call.args.iter().filter_map(|arg| known(arg.rsplit('=').next()?)));
    let named = arguments.iter().map(|path| match within(parent(path), needed).contains(path) {
        true => parent(path),
        false => path,
    });
    let mut directories = named.chain(call.cwd.iter().flat_map(|cwd| ancestors(cwd)));
    let directory = directories.find(|directory| !within(directory, needed).is_empty());
    directory.map(|found| [within(found, needed), within(found, others)].concat()).unwrap_or_default()
}
