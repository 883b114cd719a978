//! Where the Dockerfile and the files can come from.

use std::fs::File;

use crate::sandbox::{Outcome, Sandbox, can_build};

const DOCKERFILE: &str = "FROM scratch\nCOPY file /\n";

#[test]
fn a_context_can_be_a_directory_a_tar_or_standard_input() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("Containerfile", DOCKERFILE);
    sandbox.write("other", "FROM scratch\nCOPY <<EOF /file\nalone\nEOF\n");
    sandbox.shell("echo content > file; tar -czf ../context.tgz .");
    for (args, stdin, expected) in [
        (&["."][..], "/dev/null", "content\n"),
        (&["-f", "-", "."], "context/other", "alone\n"),
        (&["../context.tgz"], "/dev/null", "content\n"),
        (&["-"], "context.tgz", "content\n"),
        (&["-f", "other", "-"], "context.tgz", "alone\n"),
        (&["-"], "context/other", "alone\n"),
    ] {
        let mut command = sandbox.command();
        command.args(["build", "-o", "../out"]).args(args).stdin(File::open(sandbox.path(stdin)).unwrap());
        Outcome::of(&mut command).succeeds();
        assert_eq!(sandbox.shell("cat ../out/file; rm -r ../out"), expected, "{args:?}");
    }
    sandbox.run(&["build", "file"]).fails_with(&["neither a directory nor a tar"]);
    sandbox.run(&["build", "absent"]).fails_with(&["cannot open the context absent"]);
    sandbox.run(&["build", "-f", "absent", "../context.tgz"]).fails_with(&["no absent in the context"]);
}

#[test]
fn a_named_context_replaces_a_stage_or_an_image() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        "mkdir ../extra; cd ../extra; echo 1 > one; touch skipped; printf 'skipped\\n.*' > .dockerignore",
    );
    sandbox.build("FROM scratch\nCOPY <<EOF /two\n2\nEOF\n", &["-t", "stored"]).succeeds();
    let dockerfile =
        "FROM base AS stage\nRUN false\nFROM debian\nCOPY --from=stage / /s/\nCOPY --from=image / /i/\n";
    let contexts =
        ["docker.io/library/debian:latest=../extra", "stage=../extra", "image=docker-image://stored"];
    let args = contexts.map(|context| ["--build-context", context]);
    assert_eq!(sandbox.build_files(dockerfile, args.as_flattened()).paths(), ["i/two", "one", "s/one"]);
}

#[test]
fn a_dockerfile_may_have_an_ignore_file_of_its_own_and_the_store_is_never_copied() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("touch a b; echo a > .dockerignore; printf 'b\\n.*' > ../Dockerfile.dockerignore");
    assert_eq!(sandbox.build_files("FROM scratch\nCOPY . /\n", &["--store", "inside"]).paths(), ["a"]);
}
