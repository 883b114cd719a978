//! What stood at one place of a Dockerfile in its last build, to say why the step there now misses the cache.

use std::collections::BTreeMap;

use overply_image::Digest;
use overply_store::{Held, Record, Store};
use overply_text::redact_urls;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::key::CacheKey;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct LastBuild {
    pub parent: Digest,
    /// For the first step on an image.
    pub base: Option<String>,
    pub definition: Value,
    pub text: String,
}

impl Record for LastBuild {
    const KIND: &'static str = "last-build";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

impl LastBuild {
    /// `definition` with a digest in place of each variable's value, which may be a password.
    pub fn without_values(definition: &Value) -> Value {
        let mut definition = definition.clone();
        for assignment in
            definition.pointer_mut("/run/env").and_then(Value::as_array_mut).into_iter().flatten()
        {
            if let Some((name, value)) = assignment.as_str().and_then(|text| text.split_once('=')) {
                *assignment = format!("{name}={}", Digest::of(value.as_bytes()).short()).into();
            }
        }
        definition
    }

    pub fn save(&self, store: &Store, place: CacheKey) -> Result<()> {
        let key = place.to_string();
        if store.records().get::<Self>(&key)?.as_ref() != Some(self) {
            store.records().put_later(&key, self)?;
        }
        Ok(())
    }

    /// `None` where nothing was built before, so that there is no miss to explain.
    pub fn difference(&self, store: &Store, place: CacheKey) -> Result<Option<String>> {
        let Some(last) = store.records().peek::<Self>(&place.to_string())? else {
            return Ok(None);
        };
        Ok(Some(match (&last.base, &self.base) {
            (Some(old), Some(new)) if last.parent != self.parent => {
                format!("the base image changed from {old} to {new}")
            }
            _ if last.definition != self.definition => self.changed_definition(&last),
            _ if last.parent != self.parent => "the steps before it are not those of the last build".into(),
            _ => "its last result is no longer in the cache".into(),
        }))
    }

    /// Names variables, but not their values, which may be private.
    fn changed_definition(&self, last: &Self) -> String {
        if last.text != self.text {
            // Records of the first release have whole URLs.
            return format!("the instruction changed; the last build had `{}` here", redact_urls(&last.text));
        }
        let (old, new) = (variables(&last.definition), variables(&self.definition));
        let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value)).map(|(name, _)| {
            format!("{name} {}", if old.contains_key(name) { "has another value" } else { "is new" })
        });
        let removed =
            old.keys().filter(|name| !new.contains_key(*name)).map(|name| format!("{name} is gone"));
        let changes: Vec<String> = changed.chain(removed).collect();
        if !changes.is_empty() {
            return format!("an argument or variable changed: {}", changes.join(", "));
        }
        let (old, new) = (fields(&last.definition), fields(&self.definition));
        let differs = |name: &&str| old.get(name) != new.get(name);
        let field = new.keys().chain(old.keys()).copied().find(differs).unwrap_or("definition");
        let field = match field {
            "argv" | "script" => "command",
            "cwd" | "path" => "working directory",
            "hosts" => "list of added hosts",
            "dest" => "destination",
            "env" => "order of variables",
            other => other,
        };
        format!("the instruction's {field} changed")
    }
}

/// The fields of the operation, and those beside it.
fn fields(definition: &Value) -> BTreeMap<&str, &Value> {
    let mut fields = BTreeMap::new();
    for (name, value) in definition.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(inner) => fields.extend(inner.iter().map(|(name, value)| (name.as_str(), value))),
            None => drop(fields.insert(name.as_str(), value)),
        }
    }
    fields
}

fn variables(definition: &Value) -> BTreeMap<&str, &str> {
    let assignments = definition["run"]["env"].as_array().into_iter().flatten();
    assignments.filter_map(|assignment| assignment.as_str()?.split_once('=')).collect()
}
