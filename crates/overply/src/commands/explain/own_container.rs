//! Finds a container in the store, before Docker and Podman are asked.

use overply_containers::{Containers, Difference, Error};
use overply_explain::container::{Report, WrittenFile, analyse_stored};
use overply_tree::Cause;

use super::source::has_store;
use crate::app::App;
use crate::failure::Failure;

/// The name to look for in the store, unless it cannot be there.
pub fn name<'a>(app: &App, wanted: &'a str) -> Option<&'a str> {
    match wanted.split_once(':') {
        Some((engine, name)) => engine.eq_ignore_ascii_case("overply").then_some(name),
        None => has_store(app).then_some(wanted),
    }
}

pub fn explain(app: &App, wanted: &str) -> Result<Option<Report>, Failure> {
    let Some(name) = name(app, wanted) else { return Ok(None) };
    let store = app.store()?;
    let containers = Containers::new(store);
    let container = match containers.find(name) {
        Err(Error::NoSuchContainer(_)) if name == wanted => return Ok(None),
        found => found?,
    };
    let differences = containers.diff(&container)?;
    Ok(Some(analyse_stored(
        &container.name,
        differences.iter().filter_map(written),
        &*store.snapshots().content()?,
    )))
}

fn written(difference: &Difference) -> Option<WrittenFile<'_>> {
    let Difference { effect, disk_bytes, data, .. } = difference;
    let (data, original) =
        data.as_ref().filter(|_| matches!(effect.cause, Cause::Added | Cause::CopiedUp))?;
    let is_copy = effect.cause == Cause::CopiedUp;
    Some(WrittenFile {
        path: &effect.path,
        data,
        original: original.as_ref(),
        is_copy,
        disk_bytes: *disk_bytes,
    })
}
