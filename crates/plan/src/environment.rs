//! The variables of ENV and ARG.

use std::collections::HashMap;

use overply_dockerfile::Variables;

/// Variables in the order in which they were first set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Environment {
    pairs: Vec<(String, String)>,
    positions: HashMap<String, usize>,
}

impl Environment {
    pub fn set(&mut self, name: &str, value: &str) {
        match self.positions.get(name) {
            Some(position) => value.clone_into(&mut self.pairs[*position].1),
            None => {
                self.positions.insert(name.to_owned(), self.pairs.len());
                self.pairs.push((name.to_owned(), value.to_owned()));
            }
        }
    }

    /// Sets every `NAME=VALUE` of an image's configuration.
    pub fn assign(&mut self, assignments: &[String]) {
        for assignment in assignments {
            let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
            self.set(name, value);
        }
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn assignments(&self) -> Vec<String> {
        self.pairs().map(|(name, value)| format!("{name}={value}")).collect()
    }
}

impl Variables for Environment {
    fn value(&self, name: &str) -> Option<&str> {
        self.positions.get(name).map(|position| self.pairs[*position].1.as_str())
    }
}
