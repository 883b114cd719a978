//! The conditions of `images --filter`.

use overply_dockerfile::Wildcard;
use overply_image::{ImageConfig, Reference};
use overply_images::Images;

use crate::failure::Failure;

/// As in Docker, one of the patterns must match, and every other condition must hold.
#[derive(Default)]
pub struct Filter {
    patterns: Vec<Wildcard>,
    dangling: Option<bool>,
    labels: Vec<(String, Option<String>)>,
    before: Option<jiff::Timestamp>,
    since: Option<jiff::Timestamp>,
}

fn wildcard(text: &str) -> Result<Wildcard, Failure> {
    Wildcard::new(text).map_err(|error| Failure::new(format!("invalid pattern {text:?}: {error}")))
}

impl Filter {
    pub fn parse(images: Images<'_>, pattern: Option<&str>, conditions: &[String]) -> Result<Self, Failure> {
        let mut filter = Self::default();
        filter.patterns.extend(pattern.map(wildcard).transpose()?);
        let time_of = |name| -> Result<_, Failure> {
            Ok(Some(created(&images.find_one(name, None)?.config).unwrap_or_default()))
        };
        for condition in conditions {
            let (key, value) = condition.split_once('=').unwrap_or_default();
            match (key.to_ascii_lowercase().as_str(), value) {
                ("reference", _) => filter.patterns.push(wildcard(value)?),
                ("dangling", "true" | "1") => filter.dangling = Some(true),
                ("dangling", "false" | "0") => filter.dangling = Some(false),
                ("label", _) => filter.labels.push(match value.split_once('=') {
                    Some((name, value)) => (name.into(), Some(value.into())),
                    None => (value.into(), None),
                }),
                ("before", _) => filter.before = time_of(value)?,
                ("since", _) => filter.since = time_of(value)?,
                _ => {
                    return Err(Failure::new(format!("invalid filter {condition:?}")).hint(
                        "the filters are dangling=true|false, label=KEY[=VALUE], reference=PATTERN, \
                         before=IMAGE and since=IMAGE",
                    ));
                }
            }
        }
        Ok(filter)
    }

    pub fn admits_image(&self, config: &ImageConfig, names: &[Reference]) -> bool {
        let is_dangling = names.iter().all(|name| name.tag().is_none());
        let has_label = |(name, wanted): &(String, Option<String>)| {
            config.config.labels.get(name).is_some_and(|value| wanted.as_ref().is_none_or(|it| it == value))
        };
        let time = created(config).unwrap_or_default();
        (self.patterns.is_empty() || names.iter().any(|name| self.admits_name(name)))
            && self.dangling.is_none_or(|wanted| wanted == is_dangling)
            && self.labels.iter().all(has_label)
            && self.before.is_none_or(|limit| time < limit)
            && self.since.is_none_or(|limit| time > limit)
    }

    pub fn admits_name(&self, name: &Reference) -> bool {
        let forms = [name.familiar(), name.familiar_name(), name.to_string(), name.name()];
        self.patterns.is_empty()
            || self.patterns.iter().any(|pattern| forms.iter().any(|form| pattern.matches(form.as_bytes())))
    }
}

pub fn created(config: &ImageConfig) -> Option<jiff::Timestamp> {
    config.created.as_ref()?.parse().ok()
}
