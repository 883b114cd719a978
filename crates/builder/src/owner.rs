//! The owner that `--chown` or USER names.

use overply_runtime::Error::{UnknownGroup, UnknownUser};
use overply_runtime::{resolve_owner, resolve_user};
use overply_tree::Tree;

use crate::Result;
use crate::job::Job;
use crate::reader::Reader;

const MAX_ACCOUNT_FILE_BYTES: u64 = 16 << 20;

/// Looks `spec` up in the accounts of `tree`. As in BuildKit, a user that is not there means root, and a
/// group that is not there means the user's own.
pub(crate) fn resolve(job: &Job<'_>, spec: &str, tree: &Tree) -> Result<(u32, u32)> {
    let (passwd, groups) = accounts(job, tree)?;
    let look_up = |spec: &str, stand_in: &str| match resolve_owner(spec, &passwd, &groups) {
        Err(error @ (UnknownUser(_) | UnknownGroup(_))) => {
            job.warn(&format!("{error}, so {stand_in} takes its place"));
            Ok(None)
        }
        found => found.map(Some),
    };
    let (user, group) = spec.split_once(':').unwrap_or((spec, ""));
    let (uid, own_group) = look_up(user, "root")?.unwrap_or((0, 0));
    let named = if group.is_empty() { None } else { look_up(&format!("0:{group}"), "the user's group")? };
    Ok((uid, named.map_or(own_group, |(_, gid)| gid)))
}

/// Who a command runs as after `USER spec`.
pub(crate) fn of_command(job: &Job<'_>, spec: &str, tree: &Tree) -> Result<(u32, u32)> {
    let (passwd, groups) = accounts(job, tree)?;
    Ok(resolve_user(spec, &passwd, &groups).map(|user| (user.uid, user.gid))?)
}

/// The text of `/etc/passwd` and of `/etc/group`.
fn accounts(job: &Job<'_>, tree: &Tree) -> Result<(String, String)> {
    let reader = Reader::new(job.build.services);
    let read = |path: &str| -> Result<String> {
        let bytes = reader.read_path(tree, path, MAX_ACCOUNT_FILE_BYTES)?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok((read("/etc/passwd")?, read("/etc/group")?))
}
