//! System packages that one layer installs and a later one removes.

use std::collections::BTreeMap;

use overply_packages::Needs;

use super::shipped_run::{ShippedRun, too_late};
use crate::Finding;

const MOST_NAMES: usize = 3;

/// The packages in a stage's layers, each with the line that installed it. The base image's are unknown.
#[derive(Clone, Default)]
pub(crate) struct Installed(BTreeMap<String, usize>);

impl Installed {
    pub fn check(&mut self, step: &ShippedRun<'_>) -> Vec<Finding> {
        let (mut own, mut findings) = (BTreeMap::new(), Vec::new());
        for call in &step.trace.calls {
            let Some(manager) = call.manager() else { continue };
            let mut installs = manager.installs.iter().filter(|install| install.needs == Needs::Nothing);
            if installs.any(|install| call.is_one_of(install.commands)) {
                let line = call.place.span.position(step.source).0;
                own.extend(call.packages().into_iter().map(|name| (name.to_owned(), line)));
            } else if call.is_one_of(manager.removes) {
                let earlier = |name| Some((name, self.0.remove(name).filter(|_| !own.contains_key(name))?));
                let (names, lines): (Vec<&str>, Vec<usize>) =
                    call.packages().into_iter().filter_map(earlier).unzip();
                own.retain(|name: &String, _| !call.packages().contains(&name.as_str()));
                findings.extend(lines.first().map(|line| too_late(call, &listed(&names), *line)));
            }
        }
        self.0.append(&mut own);
        findings
    }
}

fn listed(names: &[&str]) -> String {
    let shown = names[..names.len().min(MOST_NAMES)].join(", ");
    if names.len() > MOST_NAMES { format!("{shown} and more") } else { shown }
}
