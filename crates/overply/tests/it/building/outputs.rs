//! Where the result can go, and what is said about it.

use overply_testkit::{Need, Registry, Unpacked, require};

use crate::sandbox::{Outcome, Sandbox, can_build};

const DOCKERFILE: &str = "FROM scratch\nCOPY --chown=5:6 <<EOF /dir/file\ntext\nEOF\n";

#[test]
fn every_output_of_one_build_has_the_same_files() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let outputs = [
        "type=oci,dest=../oci.tar",
        "type=docker,dest=../docker.tar,compression=uncompressed",
        "type=oci,tar=false,dest=../layout",
        "type=local,dest=../local",
        "type=tar,dest=../files.tar",
        "type=image,name=kept",
    ];
    sandbox.build(DOCKERFILE, outputs.map(|output| ["-o", output]).as_flattened()).succeeds();
    sandbox.run(&["save", "-o", "../saved.tar", "kept"]).succeeds();
    for image in ["oci.tar", "docker.tar", "layout", "saved.tar"] {
        let image = Unpacked::new(&sandbox.path(image));
        assert_eq!((image.read("dir/file"), image.listing().node("dir/file").uid), ("text\n".into(), 5));
    }
    assert_eq!(sandbox.shell("cat ../local/dir/file; tar -xOf ../files.tar dir/file"), "text\ntext\n");
    let piped = Outcome::of(sandbox.build_command(DOCKERFILE).args(["-q", "-o", "-", "."])).succeeds();
    assert_eq!(piped.stdout.as_bytes(), std::fs::read(sandbox.path("files.tar")).unwrap());
}

#[test]
fn the_id_and_the_digest_are_those_of_the_image() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let args = [
        "-q",
        "-t",
        "app:1",
        "--iidfile",
        "../id",
        "--metadata-file",
        "../meta",
        "-o",
        "type=oci,tar=false,dest=../l",
    ];
    let built = sandbox.build(DOCKERFILE, &args).succeeds();
    let id = Unpacked::new(&sandbox.path("l")).manifest["config"]["digest"].take();
    assert_eq!((built.stdout.trim(), &*built.stderr), (id.as_str().unwrap(), ""));
    assert_eq!(sandbox.shell("cat ../id"), id);
    let json = |path| {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(sandbox.path(path)).unwrap()).unwrap()
    };
    let metadata = json("meta");
    assert_eq!(metadata["containerimage.config.digest"], id);
    assert_eq!(metadata["containerimage.digest"], json("l/index.json")["manifests"][0]["digest"]);
    assert_eq!(metadata["image.name"], "docker.io/library/app:1");
}

#[test]
fn an_image_output_is_kept_beside_a_push_under_the_name_of_the_tag() {
    if !can_build() || !require(&[Need::Registry]) {
        return;
    }
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let name = format!("{}/app:1", registry.address());
    let output = format!("type=image,name={}/other,compression=zstd", registry.address());
    sandbox.build(DOCKERFILE, &["-t", &name, "--push", "-o", &output]).succeeds();
    assert_eq!(sandbox.run(&["inspect", &name]).succeeds().json()[0]["RepoTags"], serde_json::json!([name]));
    let elsewhere = Sandbox::new();
    elsewhere.run(&["pull", &name]).succeeds();
    assert_ne!(elsewhere.shell("grep -rl tar+zstd ../store/blobs"), "");
}

#[test]
fn a_build_into_the_store_compresses_nothing() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("head -c 2000000 /dev/urandom > large");
    sandbox.build("FROM scratch\nCOPY large /\n", &["-t", "lazy"]).succeeds();
    let large_blobs = || sandbox.shell("find ../store/blobs -type f -size +1000k").lines().count();
    assert_eq!(large_blobs(), 0);
    sandbox.run(&["save", "-o", "../saved.tar", "lazy"]).succeeds();
    assert_eq!(large_blobs(), 1);
}

#[test]
fn progress_is_plain_lines_unless_a_terminal_is_asked_for() {
    if !can_build() {
        return;
    }
    let (sandbox, dockerfile) =
        (Sandbox::new(), "FROM base\nRUN printf '\\033[31mred\\033[0m\\n'; sleep 0.3; touch /new\n");
    let plain = sandbox.build(dockerfile, &[]).succeeds().stderr;
    assert!(
        plain.contains("#1 | red\n") && plain.contains("  added  ") && !plain.contains('\x1b'),
        "{plain}"
    );
    let live = sandbox.build(dockerfile, &["--no-cache", "--progress", "tty"]).succeeds().stderr;
    assert!(live.contains("  | red\n") && live.contains("0s  [") && live.contains("\x1b[2K"), "{live}");
}
