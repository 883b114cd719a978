//! The places that an image can be read from.

use overply_testkit::{Need, Registry, require};

use super::fixture::*;
use crate::sandbox::{Sandbox, can_build};

#[test]
fn files_are_read_without_a_store() {
    let sandbox = holding(moved_tree());
    sandbox.shell("mkdir la:yout; tar -C la:yout -xf image.tar; gzip -k image.tar");
    for source in [
        ARCHIVE,
        "docker-archive:image.tar:app:1",
        "docker-archive://image.tar.gz",
        "oci:la:yout",
        "OCI:la:yout:1",
    ] {
        assert_eq!(report(&sandbox, source)["dead_by_cause"]["moved"], 3000, "{source}");
    }
    sandbox.run(&["explain", "oci:la:yout:2"]).fails_with(&["no image named \"2\"", "app:1"]);
    sandbox.run(&["explain", "oci-archive:missing.tar"]).fails_with(&["missing.tar", "No such file"]);
    sandbox.run(&["explain", "./image.tar"]).fails_with(&["hint: write oci-archive:./image.tar"]);
    sandbox.run(&["explain", "--platform", "linux/s390x", ARCHIVE]).fails_with(&["not linux/s390x"]);
    assert!(!sandbox.store().exists());
}

#[test]
fn a_name_that_the_store_lacks_is_read_from_its_registry() {
    if !require(&[Need::Registry, Need::Program("skopeo")]) {
        return;
    }
    let (sandbox, registry) = (holding(moved_tree()), Registry::start());
    let name = format!("{}/app:1", registry.address());
    sandbox.shell(&format!(
        "skopeo --insecure-policy --tmpdir . copy -q --dest-tls-verify=false {ARCHIVE} docker://{name}"
    ));
    for source in [name.clone(), format!("docker://{name}")] {
        assert_eq!(report(&sandbox, &source)["dead_by_cause"]["moved"], 3000, "{source}");
    }
    sandbox.run(&["explain", &format!("{name}0")]).fails_with(&["app:10"]);
    assert!(!sandbox.store().exists());
}

#[test]
fn an_image_in_the_store_is_found_by_name_and_by_id() {
    let image = moved_tree();
    let id = image.id().short();
    let sandbox = holding(image);
    sandbox.run(&["load", "-i", "image.tar"]).succeeds();
    for source in ["app:1", &id] {
        assert_eq!(report(&sandbox, source)["dead_by_cause"]["moved"], 3000, "{source}");
    }
}

#[test]
fn an_image_that_was_built_here_is_read_without_writing_its_layers() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("data", "0123456789".repeat(300_000));
    sandbox.build("FROM base\nCOPY data /a\nRUN mv /a /b\n", &["-t", "app", "--layers", "keep"]).succeeds();
    let blobs = || sandbox.shell("find ../store/blobs -type f | sort");
    let before = blobs();
    let finding = &report(&sandbox, "app")["findings"][0];
    assert_eq!((&finding["cause"], &finding["bytes"]), (&"moved".into(), &3_000_000.into()));
    assert_eq!(blobs(), before);
}

#[test]
fn an_ordinary_user_can_explain_an_archive() {
    if !require(&[Need::Root]) {
        return;
    }
    let sandbox = holding(moved_tree());
    let program = env!("CARGO_BIN_EXE_overply");
    let stdout = sandbox.shell(&format!(
        "ln {program} overply 2> /dev/null || cp {program} .; chmod a+rx .; chmod a+r image.tar
         setpriv --reuid 65534 --regid 65534 --clear-groups ./overply explain {ARCHIVE}"
    ));
    assert!(stdout.contains("3.00 kB moved"), "{stdout}");
}
