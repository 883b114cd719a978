//! Chooses the directories that are worth a volume.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::report::{CopiedFile, Volume};
use crate::paths::common_prefix;

/// Less than this is not worth a change to how the container is run.
const MIN_DISK_BYTES: u64 = 1_000_000;

/// Directories that many programs share. A volume belongs beneath them.
const SHARED: [&str; 10] = [
    "/home",
    "/opt",
    "/srv",
    "/usr",
    "/usr/local",
    "/usr/share",
    "/usr/src",
    "/var",
    "/var/cache",
    "/var/lib",
];

/// A volume over these would freeze the system's own files at the image's first version.
const SYSTEM: [&str; 15] = [
    "/bin",
    "/etc",
    "/lib",
    "/lib64",
    "/sbin",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/sbin",
    "/var/lib/apt",
    "/var/lib/dpkg",
    "/var/lib/rpm",
];

pub(super) fn suggest(container: &str, copied: &[CopiedFile]) -> Vec<Volume> {
    let mut groups: BTreeMap<&str, (&str, u64, u64)> = BTreeMap::new();
    for file in copied {
        let parent = file.path.rsplit_once('/').map_or("", |parts| parts.0);
        let mut ancestors = file.path.match_indices('/').skip(1).map(|(end, _)| &file.path[..end]);
        let Some(top) = ancestors.find(|path| !SHARED.contains(path)).filter(|top| !SYSTEM.contains(top))
        else {
            continue;
        };
        let (common, files, disk_bytes) = groups.entry(top).or_insert((parent, 0, 0));
        *common = &common[..common_prefix(common.as_bytes(), parent.as_bytes()).len()];
        *files += 1;
        *disk_bytes += file.disk_bytes;
    }
    let mut volumes: Vec<Volume> = (groups.into_values())
        // `-v` cannot spell a path with a colon.
        .filter(|&(path, _, disk_bytes)| disk_bytes >= MIN_DISK_BYTES && !path.contains(':'))
        .map(|(path, files, disk_bytes)| {
            let name =
                format!("{container}{path}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
            Volume { path: path.to_owned(), option: format!("{name}:{path}"), files, disk_bytes }
        })
        .collect();
    volumes.sort_by_key(|volume| Reverse(volume.disk_bytes));
    volumes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::container::Change;

    #[test]
    fn volumes_cover_one_programs_data_and_never_the_system() {
        let paths =
            ["/var/lib/pg/data/a/1", "/var/lib/pg/data/b", "/var/log/x", "/usr/bin/big", "/top", "/var/x"];
        let copied = paths.map(|path| CopiedFile {
            path: path.to_owned(),
            change: Change::Appended,
            bytes: 0,
            disk_bytes: MIN_DISK_BYTES,
            changed_bytes: None,
        });
        let options: Vec<String> = suggest("db", &copied).into_iter().map(|volume| volume.option).collect();
        assert_eq!(options, ["db-var-lib-pg-data:/var/lib/pg/data", "db-var-log:/var/log"]);
    }
}
