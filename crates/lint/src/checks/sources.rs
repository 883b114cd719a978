//! Sources of COPY and ADD that are not there. Without this, the wrong context would pass every check.

use overply_dockerfile::{Span, has_wildcard};
use overply_tree::{Tree, TreeError, TreePath};

use crate::Finding;

/// A wildcard may match nothing, as in a build.
pub(crate) fn missing_source(path: &str, span: Span, context: &Tree) -> Result<Option<Finding>, TreeError> {
    if has_wildcard(path) || context.get(&context.resolve(&TreePath::new(path))?)?.is_some() {
        return Ok(None);
    }
    let path = path.trim_start_matches('/');
    let message = format!("{path} is not in the context, so what happens to it was not checked");
    let help =
        format!("make it first if it is generated; `overply context --why {path}` says if it is ignored");
    Ok(Some(Finding::not_checked(span, message, help)))
}
