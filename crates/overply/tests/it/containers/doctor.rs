//! `doctor`.

use std::os::unix::process::CommandExt;

use super::*;

const NOBODY: u32 = 65534;

#[test]
fn root_gets_the_kernels_engine() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let report = json(&sandbox, "doctor --json");
    assert_eq!([&report["engine"]["name"], &report["ids"]["name"]], ["overlay", "host"]);
    assert_eq!(report["filesystem"]["name"] == "pool", sandbox.store().join("pool.xfs").exists());
    assert!(stdout(&sandbox, "--engine classic doctor").contains("as Docker mounts it"));
}

#[test]
fn an_ordinary_user_is_told_why_and_what_to_do() {
    if !require(&[Need::Root]) {
        return;
    }
    let sandbox = Sandbox::new();
    // The target directory may be closed to other users.
    sandbox.shell(&format!("cp {} overply; chown {NOBODY} ..", env!("CARGO_BIN_EXE_overply")));
    let mut doctor = Command::new("./overply");
    doctor.current_dir(sandbox.context()).env_clear().uid(NOBODY).gid(NOBODY);
    let report = Outcome::of(doctor.args(["--store", "../store", "doctor", "--json"])).succeeds().json();
    assert!(report["engine"]["why"].to_string().contains("not overlay: "), "{report}");
    assert!(report["ids"]["name"] == "single" && report["ids"]["fixes"].to_string().contains("/etc/subuid"));
    assert!(!report["filesystem"]["why"].to_string().contains("made without"), "{report}");
}

#[test]
fn measuring_fills_the_table_and_leaves_nothing() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let before = json(&sandbox, "df --json");
    let measured = &json(&sandbox, "doctor --measure --size 2MiB --json")["measurements"];
    assert_eq!(measured["file_bytes"], 2 << 20);
    for (column, count) in [("classic", 10), ("default", 11), ("volume", 11)] {
        let times = measured[column].as_object().unwrap().values().filter(|time| time.as_f64() > Some(0.0));
        assert_eq!(times.count(), count, "{measured}");
    }
    assert!(measured["classic"]["rename_directory"].is_null());
    assert_eq!(json(&sandbox, "df --json")["cache"], before["cache"]);
    assert_eq!(sandbox.shell("ls ../store/tmp"), "");
    overply(&sandbox, "doctor --measure --size lots").fails_with(&["lots"]);
    overply(&sandbox, "doctor --measure --size 100000").fails_with(&["free", "--size"]);
}
