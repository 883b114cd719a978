//! Docker's images, and the containers of Overply, Docker and Podman.

use std::process::Command;

use overply_testkit::{BaseImage, Docker, HttpReply, HttpServer, Need, require};
use serde_json::{Value, json};

use super::fixture::{file, holding, image, report};
use crate::sandbox::{ENGINES, Outcome, Sandbox, can_build};

/// What every container here does, in its root, to the files `data/{log,owned,patched,renamed,same}`.
const WRITES: &str =
    "printf x >> data/log; chmod 600 data/owned; mv data/renamed data/other; echo new > data/new
    printf abc | dd of=data/patched bs=1 seek=5000 conv=notrunc 2>/dev/null";

fn with_data() -> Sandbox {
    let names = ["log", "owned", "patched", "renamed", "same"];
    let layer = |name| ("", vec![file(format!("data/{name}"), 1 << 20, 1)]);
    holding(image(&names.map(layer)))
}

#[track_caller]
fn assert_writes_are_found(report: &Value) {
    let summary = |file: &Value| json!([file["path"], file["change"], file["changed_bytes"]]);
    let mut copied: Vec<Value> = report["copied"].as_array().unwrap().iter().map(summary).collect();
    copied.sort_by_key(Value::to_string);
    let expected = json!([
        ["/data/log", "appended", 1],
        ["/data/other", "renamed", null],
        ["/data/owned", "metadata_only", 0],
        ["/data/patched", "modified", 3],
    ]);
    assert_eq!(json!(copied), expected);
    assert!(report["copied_disk_bytes"].as_u64().unwrap() >= 4 << 20);
    assert_eq!((&report["new_files"], &report["volumes"][0]["path"]), (&json!(1), &json!("/data")));
}

/// Runs `script` where the host's daemons and their state are out of sight, and nothing outlives it.
fn in_namespaces(sandbox: &Sandbox, script: &str, variables: &[(&str, &str)]) -> Outcome {
    let hide = "for dir in /run /dev/shm /var/lib /opt; do mount -t tmpfs tmpfs $dir; done";
    let mut command = Command::new("unshare");
    command.args(["--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", &format!("{hide}\n{script}")]);
    command.current_dir(sandbox.context()).envs(variables.iter().copied());
    Outcome::of(command.env("OVERPLY", env!("CARGO_BIN_EXE_overply")).env("WRITES", WRITES))
}

#[test]
fn overplys_own_containers_are_explained() {
    if !can_build() {
        return;
    }
    for engine in ENGINES {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine);
        let fill =
            "FROM base\nRUN mkdir data; for n in log owned patched renamed; do seq 200000 >data/$n; done";
        sandbox.build(fill, &["-t", "app"]).succeeds();
        sandbox.run(&["run", "--network=none", "--name=db", "app", "sh", "-ec", WRITES]).succeeds();
        let report = sandbox.run(&["explain", "--json", "--container", "db"]).succeeds().json();
        let change = |path: &str| {
            let file = report["copied"].as_array().unwrap().iter().find(|file| file["path"] == path);
            file.map(|file| json!([file["change"], file["changed_bytes"]]))
        };
        assert_eq!(change("/data/log"), Some(json!(["appended", 1])), "{report}");
        assert_eq!(change("/data/patched"), Some(json!(["modified", 3])), "{report}");
        assert_eq!(change("/data/owned").is_some(), engine == "classic", "{report}");
        assert_eq!(report["engine"], "overply");
        sandbox.run(&["explain", "--container", "overply:absent"]).fails_with(&["absent"]);
    }
}

#[test]
fn dockers_images_and_containers_are_explained() {
    if !require(&[Need::Docker, Need::BaseImage]) {
        return;
    }
    let docker = Docker::start();
    let sandbox = Sandbox::new().with_env("DOCKER_HOST", &docker.host());
    let base = docker.load(&BaseImage::busybox().archive());
    let base = base.split_whitespace().last().unwrap();
    sandbox.shell("mkdir src; for name in log owned patched renamed same; do yes $name | head -c 1048576 > src/$name; done");
    sandbox.write(
        "Dockerfile",
        format!("FROM {base}\nCOPY src /src\nRUN mv /src /data\nRUN chown 7 /data/same\n"),
    );
    docker.run(&["build", "--network", "host", "-t", "app", sandbox.context().to_str().unwrap()]);
    docker.run(&["tag", base, "app:other"]);

    let explained = report(&sandbox, "docker-daemon:app");
    assert_eq!(explained["dead_by_cause"]["moved"], 5 << 20);
    assert_eq!(explained["dead_by_cause"]["metadata_only"], 1 << 20);
    assert_eq!(explained["layers"][2]["instruction"], "RUN mv /src /data");
    assert!(explained["findings"][1]["fix"].as_str().unwrap().contains("--chown"));
    sandbox.run(&["explain", "docker-daemon:absent"]).fails_with(&["Docker"]);

    let explain = |name| sandbox.run(&["explain", "--json", "--container", name]).succeeds().json();
    docker.run(&["run", "-d", "--network", "none", "--name", "db", "app", "sleep", "600"]);
    docker.run(&["exec", "db", "sh", "-ec", WRITES]);
    assert_writes_are_found(&explain("db"));
    docker.run(&["stop", "-t", "0", "db"]);
    assert_writes_are_found(&explain("docker:db"));

    let text = sandbox.run(&["explain", "--container", "db"]).succeeds().stdout;
    assert!(text.starts_with("db: 4 files copied up") && text.contains("-v db-data:/data"), "{text}");
    docker.run(&[
        "run",
        "--network",
        "none",
        "--name",
        "fixed",
        "-v",
        "db-data:/data",
        "app",
        "sh",
        "-ec",
        WRITES,
    ]);
    assert_eq!(explain("fixed")["copied"], json!([]));
    sandbox.run(&["explain", "--container", "docker:absent"]).fails_with(&["No such container"]);
    assert!(!sandbox.store().exists());
}

/// Debian 12's Docker predates the containerd store, so its two answers are scripted. containerd is real.
#[test]
fn a_container_of_the_containerd_store_is_explained() {
    if !require(&[Need::Root, Need::Program("containerd"), Need::Program("ctr")]) {
        return;
    }
    let docker = HttpServer::start(|request| {
        let answer = match request.path() {
            "/info" => {
                json!({"Containerd": {"Address": "/run/own.sock", "Namespaces": {"Containers": "own"}}})
            }
            _ => json!({"Id": "1234", "Name": "/db", "Driver": "overlayfs", "GraphDriver": {"Data": null}}),
        };
        HttpReply::new(200, answer.to_string())
    });
    let script = r#"
        printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' > containerd.toml
        containerd --config containerd.toml --root "$PWD/containerd" --address /run/own.sock 2> log &
        ctr="ctr --address /run/own.sock --namespace own"
        for try in $(seq 600); do grep -q 'successfully booted' log || sleep 0.1; done
        $ctr images import image.tar >&2
        $ctr containers create docker.io/library/app:1 1234 unused
        mkdir root; $ctr snapshots mounts root 1234 | sh
        (cd root; sh -ec "$WRITES")
        "$OVERPLY" explain --json --container docker:db"#;
    let host = format!("tcp://{}", docker.address());
    assert_writes_are_found(
        &in_namespaces(&with_data(), script, &[("DOCKER_HOST", &host)]).succeeds().json(),
    );
}

#[test]
fn a_name_that_docker_lacks_is_looked_up_in_podman() {
    if !require(&[Need::Root, Need::Program("podman")]) {
        return;
    }
    let script = r#"
        printf '[storage]\ndriver = "overlay"\nrunroot = "/run/own"\ngraphroot = "%s"\n' "$PWD/podman" > storage.conf
        printf '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n' > containers.conf
        export CONTAINERS_STORAGE_CONF="$PWD/storage.conf" CONTAINERS_CONF="$PWD/containers.conf"
        podman load -q -i image.tar >&2
        podman create --pull never --network none --name db "$(podman images -q)" unused >&2
        (cd "$(podman mount db)"; sh -ec "$WRITES")
        "$OVERPLY" explain --json --container db"#;
    let docker = HttpServer::start(|_| HttpReply::new(404, r#"{"message":"No such container: db"}"#));
    let host = format!("tcp://{}", docker.address());
    let report = in_namespaces(&with_data(), script, &[("DOCKER_HOST", &host)]).succeeds().json();
    assert_writes_are_found(&report);
    assert_eq!(report["engine"], "podman");
}
