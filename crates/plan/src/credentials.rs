//! Keeping the credentials of ADD's URLs out of the history, which also shows every argument's value.

use std::collections::BTreeSet;

use overply_text::redact_url;

use crate::{CopySource, Op, Stage};

/// Hides each of `arguments` (a name and a value) that is part of a URL's login or query.
pub(crate) fn hide_arguments(stages: &mut [Stage], arguments: &BTreeSet<(String, String)>) {
    let sources = stages.iter().flat_map(|stage| &stage.steps).flat_map(|step| match &step.op {
        Op::Copy(op) => op.sources.as_slice(),
        _ => &[],
    });
    let urls = sources.filter_map(|source| match source {
        CopySource::Url { url, .. } => Some(url),
        CopySource::Git(url) => Some(&url.remote),
        _ => None,
    });
    let urls: BTreeSet<_> =
        urls.map(|url| (url, redact_url(url))).filter(|(url, public)| *url != public).collect();
    let is_secret = |value: &str| {
        urls.iter()
            .any(|(url, public)| value.contains(*url) || (url.contains(value) && !public.contains(value)))
    };
    let secrets: Vec<_> = arguments.iter().filter(|(_, value)| is_secret(value)).collect();
    for text in
        stages.iter_mut().flat_map(|stage| &mut stage.steps).filter_map(|step| step.created_by.as_mut())
    {
        if text.starts_with("ARG ") || text.starts_with("RUN |") {
            text.push(' ');
            for (name, value) in &secrets {
                *text = text.replace(&format!(" {name}={value} "), &format!(" {name}=*** "));
            }
            text.pop();
        }
    }
}
