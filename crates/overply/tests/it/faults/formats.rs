//! Stores of other versions.

use overply_testkit::{Listing, Unpacked};

use crate::sandbox::{Sandbox, can_build};

#[test]
fn a_store_of_a_newer_version_is_refused_untouched() {
    let sandbox = Sandbox::new();
    sandbox.write("Dockerfile", "FROM scratch\nCOPY . /");
    sandbox.shell("mkdir -m 755 ../store; echo 3 > ../store/format; echo later > ../store/overply.db");
    let look = || (Listing::of(&sandbox.store()), sandbox.shell("find ../store -printf '%p %m %C@\n'"));
    let before = look();
    for args in [&["images"][..], &["build", "."], &["prune", "-f"], &["check", "--repair"]] {
        sandbox.run(args).fails_with(&["has format \"3\"", "upgrade"]);
    }
    assert_eq!(look(), before);
}

#[test]
fn a_directory_with_other_files_is_not_taken_over() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir ../store; echo mine > ../store/notes");
    sandbox.run(&["prune", "-f"]).fails_with(&["neither empty nor a store"]);
    assert_eq!(sandbox.shell("ls -A ../store"), "notes\n");
}

#[test]
fn a_version_1_store_opens_whole() {
    opens_whole("1\n", include_bytes!("store-v1.tar.gz"));
}

#[test]
fn a_version_2_store_opens_whole() {
    opens_whole("2\n", include_bytes!("store-v2.tar.gz"));
}

fn opens_whole(version: &str, fixture: &[u8]) {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("store.tar.gz", fixture);
    sandbox.shell("tar --xattrs --xattrs-include='trusted.*' -C .. -xf store.tar.gz");
    assert_eq!(sandbox.shell("cat ../store/format"), version);
    sandbox.run(&["check"]).succeeds();
    assert_eq!(sandbox.shell("cat ../store/format"), "2\n");
    let listed = sandbox.run(&["ps", "-a", "--format", "{{.Names}} {{.State}}"]).succeeds().stdout;
    assert!(listed.contains("on-overlay exited\n") && listed.contains("on-fuse exited\n"), "{listed}");
    assert_eq!(sandbox.run(&["volume", "ls", "-q"]).succeeds().stdout, "data\n");
    let unpack = |name: &str| {
        sandbox.run(&["save", "-o", "saved.tar", name]).succeeds();
        Unpacked::new(&sandbox.context().join("saved.tar"))
    };
    assert_eq!(unpack("base").read("files/note"), "base");
    let built = unpack("built");
    assert_eq!([built.read("copied"), built.read("moved/note")], ["copied", "base built"]);
    for engine in ["overlay", "fuse"] {
        sandbox.run(&["commit", &format!("on-{engine}"), "committed"]).succeeds();
        assert_eq!(unpack("committed").read("moved/note"), format!("base built {engine}"));
    }
    // The fixture's one program is for this processor.
    if cfg!(target_arch = "x86_64") {
        for engine in ["overlay", "fuse"] {
            let (name, clone) = (&format!("on-{engine}"), &format!("clone-on-{engine}"));
            sandbox.run(&["start", "-a", name]).succeeds();
            sandbox.run(&["clone", name, clone]).succeeds();
            sandbox.run(&["start", clone]).succeeds();
            assert_eq!(sandbox.run(&["wait", clone]).succeeds().stdout, "0\n");
            sandbox.run(&["cp", &format!("{clone}:/moved/note"), "note"]).succeeds();
            assert_eq!(sandbox.shell("cat note; rm note"), format!("base built {engine} {engine} {engine}"));
        }
        sandbox.run(&["run", "-v", "data:/data", "built", "/tool", "append", "/data/kept", " on"]).succeeds();
        assert_eq!(sandbox.shell("cat ../store/volumes/data/data/kept"), "kept on");
        sandbox.write("copied", "copied");
        sandbox
            .write("Dockerfile", "FROM base\nCOPY copied /\nRUN [\"/tool\", \"mv\", \"/files\", \"/moved\"]");
        sandbox.run(&["build", "-t", "again", "."]).succeeds();
        assert_eq!(unpack("again").read("moved/note"), "base");
    }
    sandbox.run(&["prune", "-f", "--all"]).succeeds();
    sandbox.run(&["check"]).succeeds();
}
