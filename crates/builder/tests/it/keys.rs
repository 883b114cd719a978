//! `keys.txt` has the records that a build writes for each stage of `keys.Dockerfile`. A key that
//! changes makes every cache miss, so none may without a new `KEY_VERSION`.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, UNIX_EPOCH};

use overply_builder::BuildOptions;
use overply_store::{Held, Record};
use serde::{Deserialize, Serialize};

use crate::fixture::{Fixture, build, silent};

const PROJECT: &str = "2142bf2685624288fdcff7bc6a192f01ea7345811c3b17438692e776ac01e1b3";
const KINDS: [&str; 4] = ["cache-mount", "last-build", "lineage", "step"];

#[derive(Serialize, Deserialize)]
struct Any<const KIND: usize> {}

impl<const KIND: usize> Record for Any<KIND> {
    const KIND: &'static str = KINDS[KIND];
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

fn keys<R: Record>(fixture: &Fixture, target: &str) -> Vec<String> {
    let records = fixture.store.records().list::<R>().unwrap();
    records.iter().map(|(key, _)| format!("{target} {} {key}\n", R::KIND)).collect()
}

fn records_of(target: &str, engine: Option<&'static str>, hosts: &[&str]) -> String {
    let fixture = Fixture::new();
    let path = |name| fixture.path("context").join(name);
    for (name, text) in [("file", "one"), ("dir/a.txt", "two"), ("dir/sub/b.log", "three")] {
        fixture.write(name, text);
        fs::set_permissions(path(name), Permissions::from_mode(0o644)).unwrap();
    }
    for name in ["dir", "dir/sub"] {
        fs::set_permissions(path(name), Permissions::from_mode(0o755)).unwrap();
    }
    fs::hard_link(path("dir/a.txt"), path("dir/again")).unwrap();
    symlink("a.txt", path("dir/link")).unwrap();
    File::open(path("file")).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
    let options = BuildOptions {
        project: PROJECT.into(),
        platforms: vec!["linux/amd64".parse().unwrap()],
        secrets: [("sh".into(), Vec::new())].into(),
        extra_hosts: hosts.iter().map(|&name| (name.into(), Some([10, 0, 0, 9].into()))).collect(),
        outputs: Vec::new(),
        ..fixture.options(include_str!("keys.Dockerfile"), target)
    };
    build(&fixture.keyed_session(engine, silent), &options).unwrap();
    let mut lines = [keys::<Any<0>>, keys::<Any<1>>, keys::<Any<2>>, keys::<Any<3>>]
        .map(|keys| keys(&fixture, target))
        .concat();
    lines.sort();
    lines.concat()
}

#[test]
fn keys_stay_as_they_are() {
    let targets = ["workdir", "copy", "copy-flags", "copy-link", "add", "run", "run-script", "run-mounts"];
    let plain = targets.map(|target| records_of(target, None, &[])).concat();
    let found = plain + &records_of("run", Some("classic"), &["b", "a"]);
    assert!(found == include_str!("keys.txt"), "the keys are now:\n{found}");
}
