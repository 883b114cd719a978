//! `doctor --docker`.

use std::process::Stdio;

use overply_testkit::{Docker, Need, require};
use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn docker_is_measured_and_left_as_it_was() {
    if !require(&[Need::Docker]) {
        return;
    }
    let docker = Docker::start();
    let sandbox = Sandbox::new().with_env("DOCKER_HOST", &docker.host());
    let things =
        || [["ps", "-aq"], ["images", "-aq"], ["volume", "ls"]].map(|args| docker.run(&args)).concat();
    let before = things();

    let report = sandbox.run(&["doctor", "--docker", "--size", "2MiB", "--json"]).succeeds().json();
    for place in ["layers", "volume"] {
        let times = report[place].as_object().unwrap();
        assert!(times.len() == 4 && times.values().all(|time| time.as_f64() > Some(0.0)), "{report:#}");
    }
    let switch = report["remedies"][0]["commands"][0].as_str().unwrap();
    assert!(include_str!("../../../../../docs/buildx.md").lines().any(|line| line == switch), "{switch}");
    let blames =
        |setting: &str| report["causes"].as_array().unwrap().iter().any(|cause| cause["setting"] == setting);
    let is_off = |name| std::fs::read(format!("/sys/module/overlay/parameters/{name}")).unwrap() == b"N\n";
    if report["driver"] == "overlay2" {
        assert_eq!([blames("redirect_dir"), blames("metacopy")], ["redirect_dir", "metacopy"].map(is_off));
        assert_eq!(blames("reflink"), !overply_pool::has_reflink(&docker.data_root()));
    }
    assert_eq!(things(), before);

    let mut command = sandbox.command();
    let mut child =
        command.args(["doctor", "--docker", "--size", "2MiB"]).stderr(Stdio::piped()).spawn().unwrap();
    while docker.run(&["images", "-q"]).is_empty() && child.try_wait().unwrap().is_none() {}
    if child.try_wait().unwrap().is_none() {
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    }
    let outcome = Outcome::from(child.wait_with_output().unwrap());
    assert!(matches!(outcome.code, Some(0 | 130)), "{outcome:?}");
    assert_eq!(things(), before);
    assert!(!sandbox.store().exists());
}

#[test]
fn a_daemon_that_is_not_there_is_named() {
    let sandbox = Sandbox::new();
    let host = format!("unix://{}", sandbox.path("none.sock").display());
    sandbox
        .with_env("DOCKER_HOST", &host)
        .run(&["doctor", "--docker"])
        .fails_with(&["none.sock", "cannot connect"]);
}
