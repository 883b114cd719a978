//! Named, anonymous and bound volumes.

use super::*;

const SEED: &str =
    "mkdir -p /data/sub; echo seed >/data/sub/file; ln /data/sub/file /data/hard; ln -s sub /data/soft
    chown -R app:staff /data; chmod 2750 /data; ln -s /data /link";

#[test]
fn an_empty_volume_is_filled_from_the_image() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    bake(&sandbox, "app", SEED, &[]);
    let list = "cd /data; stat -c '%N %a %u:%g' . sub sub/file soft; stat -c %h hard; cat hard";
    let expected = sh(&sandbox, "--rm app", list);
    assert_eq!(stdout(&sandbox, "volume create made"), "made\n");
    for flags in ["-v made:/data", "-v new:/link:ro", "-v /data"] {
        assert_eq!(sh(&sandbox, &format!("--rm {flags} app"), list), expected, "{flags}");
    }
    assert_eq!(sh(&sandbox, "--rm -v bare:/data:nocopy app", "ls /data"), "");

    sh(&sandbox, "--rm -v made:/data app", "rm -r /data/*; echo mine >/data/own");
    assert_eq!(sh(&sandbox, "--rm -v made:/data app", "ls /data"), "own\n");
    let path = json(&sandbox, "volume inspect made")[0]["Mountpoint"].as_str().unwrap().to_owned();
    assert_eq!(std::fs::read_to_string(format!("{path}/own")).unwrap(), "mine\n");

    assert_eq!(stdout(&sandbox, "volume rm made new"), "made\nnew\n");
    assert_eq!(stdout(&sandbox, "volume ls -q"), "bare\n");
    assert!(!std::path::Path::new(&path).exists());
}

#[test]
fn the_images_volumes_are_anonymous_and_go_when_asked() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    bake(&sandbox, "app", SEED, &["VOLUME /data"]);
    let count = || stdout(&sandbox, "volume ls -q").lines().count();
    assert_eq!((&*stdout(&sandbox, "run --rm app cat /data/hard"), count()), ("seed\n", 0));
    for name in ["first", "second"] {
        sh(&sandbox, &format!("--name {name} app"), "echo more >>/data/hard");
    }
    assert_eq!(stdout(&sandbox, "diff --json first"), "[]\n");
    let listed = json(&sandbox, "volume ls --json");
    assert!(listed[0]["anonymous"] == true && listed[0]["containers"].as_array().unwrap().len() == 1);
    stdout(&sandbox, "rm first");
    assert_eq!(count(), 2);
    stdout(&sandbox, "rm -v second");
    assert_eq!(count(), 1);
}

#[test]
fn host_paths_are_bound() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    sandbox.write("src/file", "host\n");
    sandbox.write("note", "note\n");
    let flags = "--rm -v ./src:/a/src:ro -v ./out/new:/a -v ./note:/etc/note base";
    let printed = sh(&sandbox, flags, "cat /a/src/file /etc/note >/a/copy; rm /a/src/file 2>&1 || :");
    assert!(printed.contains("Read-only file system"), "{printed}");
    assert_eq!(sandbox.shell("cat out/new/copy src/file"), "host\nnote\nhost\n");
}

#[test]
fn a_killed_container_with_rm_leaves_no_volume() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let volumes = sandbox.store().join("volumes");
    let count = || std::fs::read_dir(&volumes).map_or(0, Iterator::count);
    // Killed while it makes its volumes.
    let flags: String = (0..20).map(|number| format!("-v /data{number} ")).collect();
    let mut child =
        script(&sandbox, &format!("--rm {flags} base"), IDLE).stdout(Stdio::null()).spawn().unwrap();
    eventually("a volume", || count() > 0);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!((&*stdout(&sandbox, "volume ls -q"), count()), ("", 0));

    // What an interrupted removal leaves goes. A volume that the database has lost stays.
    for name in [".removal.0/data", "restored/data"] {
        std::fs::create_dir_all(volumes.join(name)).unwrap();
    }
    stdout(&sandbox, "prune -f --volumes");
    assert!(volumes.join("restored").exists() && count() == 1);
}
