//! The kit judges every other crate, so it is itself checked against the real tools.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use overply_testkit::{
    BaseImage, Docker, Listing, Need, Registry, RegistryOptions, Unpacked, require, stdout_of,
};

#[test]
fn a_base_image_unpacks_to_its_root() {
    if !require(&[Need::BaseImage, Need::Umoci]) {
        return;
    }
    let base = BaseImage::busybox();
    Unpacked::new(&base.layout()).listing().assert_same(&Listing::of(&base.rootfs()));
    assert!(Unpacked::new(&base.archive()).read("/etc/passwd").contains("app:x:1000:1000"));
}

#[test]
fn docker_runs_host_programs_from_a_base_image() {
    if !require(&[Need::BaseImage, Need::Docker]) {
        return;
    }
    let docker = Docker::start();
    docker.load(&BaseImage::with_programs(&["mv"]).archive());
    assert!(docker.run(&["run", "--rm", BaseImage::NAME, "sh", "-c", "mv --version"]).contains("coreutils"));
    let data = docker.data_root();
    drop(docker);
    assert!(!data.exists());
}

#[test]
fn a_private_registry_wants_its_password_and_stops_when_dropped() {
    if !require(&[Need::BaseImage, Need::Registry, Need::Program("skopeo")]) {
        return;
    }
    let registry = Registry::start_with(RegistryOptions {
        tls: true,
        self_signed: false,
        login: Some(("user", "secret")),
    });
    let push = |login: &str| {
        let mut skopeo = Command::new("skopeo");
        skopeo.args(["copy", "--dest-creds", login, "--dest-cert-dir"]);
        skopeo.arg(registry.ca_certificate().parent().unwrap());
        skopeo.arg(format!("oci:{}", BaseImage::busybox().layout().display()));
        skopeo.arg(format!("docker://{}/base", registry.address()));
        skopeo
    };
    assert!(!push("user:wrong").output().unwrap().status.success());
    stdout_of(&mut push("user:secret"));
    assert!(registry.log().contains("PUT /v2/base/blobs/uploads/"));
    let address = registry.address().to_owned();
    drop(registry);
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn a_listing_notices_every_kind_of_difference() {
    let shell =
        |dir: &Path, script: &str| stdout_of(Command::new("sh").args(["-ec", script]).current_dir(dir));
    let tree_after = |change: &str| {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("d")).unwrap();
        shell(dir.path(), &format!("echo a >d/f; echo a >d/g; ln -s f d/l; {change}"));
        Listing::of(dir.path())
    };
    if !require(&[Need::Root, Need::Program("setfattr")]) {
        return;
    }
    let original = tree_after("");
    tree_after("touch -d @1 d/f").assert_same(&original);
    for change in [
        "echo b >d/g",
        "chmod u+s d/g",
        "chown 1 d/g",
        "chgrp 1 d/g",
        "ln -f d/f d/g",
        "ln -sf g d/l",
        "rm d/g",
        "rm d/g; mkfifo d/g",
        "setfattr -n user.a -v b d/g",
    ] {
        assert_eq!(tree_after(change).differences(&original).lines().count(), 3, "{change}");
    }
}
