//! Packages that one layer installs and a later one removes.

use std::collections::BTreeMap;

use super::shipped_run::{ShippedRun, too_late};
use crate::Finding;

const MOST_NAMES: usize = 3;

/// Each manager's packages in a stage's layers, with the line that installed them. The base image's are unknown.
#[derive(Clone, Default)]
pub(crate) struct Installed(BTreeMap<(&'static str, String), usize>);

impl Installed {
    pub fn check(&mut self, step: &ShippedRun<'_>) -> Vec<Finding> {
        let (mut own, mut findings) = (BTreeMap::new(), Vec::new());
        for call in &step.trace.calls {
            let Some(manager) = call.manager().filter(|manager| !manager.removes.is_empty()) else {
                continue;
            };
            let key = |name: &str| (manager.name, name.to_owned());
            if manager.installs.iter().any(|install| call.is_one_of(install.commands)) {
                let line = call.place.span.position(step.source).0;
                own.extend(call.packages().into_iter().map(|name| (key(name), line)));
            } else if call.is_one_of(manager.removes) {
                let earlier = |name| {
                    let (own, earlier) = (own.remove(&key(name)), self.0.remove(&key(name)));
                    Some((name, earlier.filter(|_| own.is_none())?))
                };
                let (names, lines): (Vec<&str>, Vec<usize>) =
                    call.packages().into_iter().filter_map(earlier).unzip();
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
