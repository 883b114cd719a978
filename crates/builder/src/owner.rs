//! The owner that `--chown` or USER names.

use overply_runtime::Error::{UnknownGroup, UnknownUser};
use overply_runtime::{resolve_owner, resolve_user};
use overply_tree::Tree;

use crate::Result;
use crate::job::Job;
use crate::reader::Reader;

const MAX_ACCOUNT_FILE_BYTES: u64 = 16 << 20;

/// Looks `spec` up in the accounts of `tree`. As in BuildKit, a name that is not there means root.
pub(crate) fn resolve(job: &Job<'_>, spec: &str, tree: &Tree) -> Result<(u32, u32)> {
    let (passwd, groups) = accounts(job, tree)?;
    let mut spec = spec.to_owned();
    loop {
        let (user, group) = spec.split_once(':').unwrap_or((&spec, ""));
        let (error, known_part) = match resolve_owner(&spec, &passwd, &groups) {
            Err(error @ UnknownUser(_)) => {
                (error, format!("0:{}", if group.is_empty() { "0" } else { group }))
            }
            Err(error @ UnknownGroup(_)) => (error, format!("{user}:0")),
            result => return Ok(result?),
        };
        job.warn(&format!("{error}, so root takes its place"));
        spec = known_part;
    }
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
