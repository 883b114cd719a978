//! Where the Dockerfile and the files can come from.

use std::fs::File;

use overply_testkit::{Need, require};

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

#[test]
fn filesystems_with_fixed_times_are_read_in_every_build() {
    if !can_build() || !require(&[Need::Root, Need::Program("mkfs.erofs"), Need::Path("/dev/loop-control")]) {
        return;
    }
    let sandbox = Sandbox::new();
    let (overply, store) = (env!("CARGO_BIN_EXE_overply"), sandbox.store().display().to_string());
    sandbox.write("Dockerfile", "FROM scratch\nCOPY version /\n");
    let versions = sandbox.shell(&format!(
        "mkdir files mnt; for version in 1 2; do echo $version > files/version; mkfs.erofs --quiet -T 1000 image files
           unshare -m sh -c 'mount -o loop image mnt && {overply} --store {store} build -q -f Dockerfile -o out mnt'
           cat out/version; rm image; done"
    ));
    assert_eq!(versions.split_whitespace().collect::<Vec<_>>(), ["1", "2"]);
}

#[test]
fn a_tar_context_loses_its_user_attributes_and_can_give_the_epoch() {
    if !can_build() || !require(&[Need::Program("setfattr")]) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write(
        "Dockerfile",
        "FROM scratch\nARG SOURCE_DATE_EPOCH\nCOPY file /\nCOPY <<END /\nepoch=$SOURCE_DATE_EPOCH.\nEND\n",
    );
    sandbox.shell(
        "touch -d @500 Dockerfile; touch -d @700 file; setfattr -n user.origin -v private-token file
         tar --xattrs -cf context.tar Dockerfile file; grep -q private-token context.tar",
    );
    for (context, epoch) in [("context.tar", "epoch=700."), (".", "epoch=.")] {
        let files = sandbox
            .run(&["build", "--build-arg", "SOURCE_DATE_EPOCH=context", "-o", "-", context])
            .succeeds()
            .stdout;
        assert!(files.contains(epoch) && !files.contains("private-token"), "{files}");
    }
}
