//! The variables of ENV and ARG.

use indexmap::IndexMap;
use overply_dockerfile::Variables;

/// Variables in the order in which they were first set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Environment(IndexMap<String, String>);

impl Environment {
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    /// Sets every `NAME=VALUE` of an image's configuration.
    pub fn assign(&mut self, assignments: &[String]) {
        for assignment in assignments {
            let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
            self.set(name, value);
        }
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn assignments(&self) -> Vec<String> {
        self.pairs().map(|(name, value)| format!("{name}={value}")).collect()
    }
}

impl Variables for Environment {
    fn value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}
