//! Archives that stay in the image beside what was unpacked from them.

use std::collections::BTreeMap;

use crate::follow::{Files, Place, Trace};
use crate::{Finding, Rule};

/// The archives that a stage has unpacked, and where.
#[derive(Clone, Default)]
pub(crate) struct Archives(BTreeMap<String, Place>);

impl Archives {
    pub fn note(&mut self, trace: &Trace) {
        self.0.extend(trace.unpacked.iter().cloned());
        if trace.removes_unknown_files || !trace.unparsed.is_empty() {
            self.0.clear();
        }
    }

    /// `files` are those of the final image.
    pub fn kept(&self, files: &Files) -> Vec<Finding> {
        let finding = |(path, place): (&String, &Place)| {
            let cost = files.get(path).filter(|file| file.unpacked)?.cost();
            let size = if cost.unmeasured { String::new() } else { format!(": {cost}") };
            let message =
                format!("{path} is unpacked{}, and stays in the image as well{size}", place.in_script());
            let rule = Rule::ArchiveLeftInLayer;
            Some(Finding::new(rule, cost.as_waste()?, place.span, message, rule.remedy()).costing(cost))
        };
        self.0.iter().filter_map(finding).collect()
    }
}
