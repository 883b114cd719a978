//! The client of a private Docker daemon.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use overply_registry::{Daemon, Error};
use overply_testkit::{BaseImage, Docker, HttpReply, HttpServer, Need, require, stdout_of};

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

#[test]
fn dockers_contexts_choose_the_daemon() {
    if !require(&[Need::Program("docker")]) {
        return;
    }
    let daemons =
        ["one", "two"].map(|name| HttpServer::start(move |_| HttpReply::new(200, format!("{name:?}"))));
    let [one, two] = daemons.each_ref().map(|daemon| format!("tcp://{}", daemon.address()));
    let dir = tempfile::tempdir().unwrap();
    for (name, host) in [("one", &*one), ("two", &two), ("far", "ssh://builder.test")] {
        let mut docker = Command::new("docker");
        docker.env("DOCKER_CONFIG", dir.path()).args(["context", "create", name, "--docker"]);
        stdout_of(docker.arg(format!("host={host}")));
    }
    fs::write(dir.path().join("config.json"), r#"{"currentContext": "one"}"#).unwrap();
    let reached = |variables: &[(&str, &str)]| {
        let variables = [variables, &[("DOCKER_CONFIG", dir.path().to_str().unwrap())]].concat();
        Daemon::from_variables(|name| variables.iter().find(|v| v.0 == name).map(|v| v.1.into()))?.info()
    };
    assert_eq!(reached(&[]).unwrap(), "one");
    assert_eq!(reached(&[("DOCKER_CONTEXT", "two")]).unwrap(), "two");
    assert_eq!(reached(&[("DOCKER_CONTEXT", "one"), ("DOCKER_HOST", &two)]).unwrap(), "two");
    assert_fails(reached(&[("DOCKER_CONTEXT", "absent")]), "the Docker context \"absent\": it is not in");
    assert_fails(reached(&[("DOCKER_CONTEXT", "far")]), "the Docker context \"far\": \"ssh://");
}

#[test]
fn an_image_that_docker_cannot_unpack_is_a_failure() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let daemon = daemon_at(&format!("tcp://{}", listener.local_addr().unwrap())).unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        // One empty line ends the head, and one the chunks.
        BufReader::new(&stream).lines().filter(|line| line.as_ref().unwrap().is_empty()).nth(1);
        let body = r#"{"stream": "Loaded image: a\n"}{"stream": "Error unpacking image a: disk full\n"}"#;
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    assert_fails(daemon.load(|out| out.write_all(b"tar")), "Error unpacking image a: disk full");
}
