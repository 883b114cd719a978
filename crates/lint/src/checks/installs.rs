//! Installs that every edit to the source runs again.

use std::collections::BTreeSet;

use overply_dockerfile::Span;
use overply_plan::{CopyOp, CopySource, Mount, RunOp};

use crate::follow::{Call, Files, Install, Trace, installation};
use crate::{Cost, Finding, Level, Rule};

/// A COPY of fewer files is taken to be a deliberate one of manifests.
const FEWEST_FILES: u64 = 5;

#[derive(Clone)]
struct DirectoryCopy {
    span: Span,
    step: usize,
    cost: Cost,
    is_whole_context: bool,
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
        if !directories.is_empty() && cost.files >= FEWEST_FILES {
            self.copies.push(DirectoryCopy {
                span,
                step,
                cost,
                is_whole_context: directories.contains(&"/"),
            });
        }
    }

    pub fn check(&mut self, trace: &Trace, run: &RunOp, files: &Files, source: &str) -> Vec<Finding> {
        let has_cache = run.mounts.iter().any(|mount| matches!(mount, Mount::Cache(_)));
        let mut findings = Vec::new();
        for (call, install) in trace.calls.iter().filter_map(|call| Some((call, installation(call)?))) {
            let is_first =
                self.seen.insert(install.tool) || (install.manifests.is_empty() && findings.is_empty());
            let Some(copy) = self.culprit(call, &install, files).filter(|_| is_first && !has_cache) else {
                continue;
            };
            let (line, _) = copy.span.position(source);
            let message = format!(
                "{}{} runs again after every edit to the {} copied on line {line}",
                [call.tool()]
                    .into_iter()
                    .chain(call.subcommand().first().copied())
                    .collect::<Vec<_>>()
                    .join(" "),
                call.place.in_script(),
                copy.cost,
            );
            let is_there = |name: &&String| call.path(name).is_some_and(|path| files.get(&path).is_some());
            let manifests: Vec<&str> =
                install.manifests.iter().filter(is_there).map(String::as_str).collect();
            let help = match manifests.as_slice() {
                [] => "install the packages before that COPY".to_owned(),
                names => {
                    format!("copy only {} before the install, and the rest after it", names.join(" and "))
                }
            };
            let level = if call.place.script.is_some() { Level::Note } else { Level::Warning };
            findings.push(
                Finding::new(Rule::CopyBeforeInstall, level, call.place.span, message, help)
                    .costing(copy.cost),
            );
        }
        findings
    }

    fn culprit(&self, call: &Call, install: &Install, files: &Files) -> Option<&DirectoryCopy> {
        let Some(manifest) = install.manifests.first() else {
            return self.copies.iter().find(|copy| copy.is_whole_context);
        };
        let step = files.get(&call.path(manifest)?)?.step;
        self.copies.iter().find(|copy| copy.step == step)
    }
}
