//! The client of a private Docker daemon.

use std::fs::File;
use std::io;

use overply_registry::{Daemon, Error};
use overply_testkit::{BaseImage, Docker, Need, require};

use crate::fixture::assert_fails;

fn daemon_at(host: &str) -> overply_registry::Result<Daemon> {
    Daemon::from_variables(|name| (name == "DOCKER_HOST").then(|| host.into()))
}

#[test]
fn loads_saves_and_inspects() {
    if !require(&[Need::Docker, Need::BaseImage]) {
        return;
    }
    let docker = Docker::start();
    let daemon = daemon_at(&docker.host()).unwrap();
    daemon.ping().unwrap();
    let mut archive = File::open(BaseImage::busybox().archive()).unwrap();
    let said = daemon.load(|out| io::copy(&mut archive, out).map(drop)).unwrap();
    assert_eq!(said, [format!("Loaded image: {}", BaseImage::NAME)]);

    let mut saved = daemon.save(BaseImage::NAME).unwrap();
    assert_eq!(daemon.load(|out| io::copy(&mut saved, out).map(drop)).unwrap(), said);
    docker.run(&["create", "--name", "one", BaseImage::NAME, "true"]);
    assert_eq!(daemon.inspect_container("one").unwrap()["Config"]["Image"], BaseImage::NAME);

    assert_fails(daemon.inspect_container("../absent"), "Docker at");
    assert_fails(daemon.inspect_container("absent"), "No such container");
    assert!(matches!(daemon.save("absent"), Err(Error::Daemon { .. })));
    assert!(matches!(daemon.load(|out| out.write_all(&[7; 4096])), Err(Error::Daemon { .. })));
    assert_fails(daemon.load(|_| Err(io::Error::other("the disk is gone"))), "the disk is gone");
}

#[test]
fn an_absent_or_unsupported_daemon_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let host = format!("unix://{}/docker.sock", dir.path().display());
    let endless = daemon_at(&host).unwrap().load(|out| io::copy(&mut io::repeat(0), out).map(drop));
    assert_fails(endless, &format!("Docker at {host}: cannot connect"));
    assert_fails(daemon_at("ssh://builder"), "DOCKER_HOST");
}
