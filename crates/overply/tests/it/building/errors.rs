//! A failure says what is wrong and where, and loses nothing.

use std::io::Write;
use std::process::Stdio;

use crate::sandbox::{Outcome, Sandbox, can_build};

#[test]
fn a_failed_step_shows_its_line_code_and_output_and_keeps_the_steps_before_it() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let dockerfile = "FROM base\nRUN touch /done\nRUN printf 'bad \\033]0;x\\007 news'; exit 7\n";
    let failed = sandbox.build(dockerfile, &["-q", "-o", "type=oci,dest=../image.tar"]);
    let failed = failed.fails_with(&["exit code 7", "Dockerfile:3:1", "^^^", r"> bad \u{1b}]0;x\u{7} news"]);
    assert_eq!(failed.code, Some(1));
    assert!(!sandbox.path("image.tar").exists());
    assert_eq!(sandbox.build_events("FROM base\nRUN touch /done\nRUN true\n", &[]).ran(), ["RUN true"]);
}

#[test]
fn faults_of_a_dockerfile_are_marked() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p dir/bin; touch hidden file dir/etc; printf '# note\\nhid*\\n' > .dockerignore");
    for (instruction, parts) in [
        ("RUNN true", &["RUNN", "RUN"][..]),
        ("COPY missing /", &["/missing is not in the build context"]),
        ("COPY hidden /", &["hint: line 2 of", "excludes it: hid*"]),
        ("COPY dir /etc/passwd", &["directory over /etc/passwd"]),
        ("COPY dir /", &["file over the directory /etc"]),
        ("WORKDIR /etc/passwd/below", &["/etc/passwd is not a directory"]),
        ("RUN [\"/no/such\"]", &["/no/such"]),
        ("RUN --mount=source=missing,target=/m true", &["/missing is not in"]),
        ("RUN --mount=type=secret,id=key,required true", &["secret \"key\"", "--secret id=key"]),
    ] {
        sandbox
            .build(&format!("FROM base\n\n{instruction}\n"), &[])
            .fails_with(parts)
            .fails_with(&["Dockerfile:3:"]);
    }
}

#[test]
fn what_is_not_supported_is_refused_before_any_step() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    for (args, part) in [
        (&["--cache-to", "type=azblob"][..], "\"azblob\" is not supported"),
        (&["-o", "type=oci,dest=x,colour=red"], "\"colour\" is not supported"),
        (&["-o", "type=oci,dest=no/such/x"], "no/such/x"),
        (&["--cpuset-cpus=0"], "--cpuset-cpus is not supported"),
        (&["--ulimit", "colour=9"], "colour"),
        (&["--push"], "needs a name"),
        (&["--secret", "id=a,src=absent"], "cannot read absent"),
        (&["--add-host", "name:nowhere"], "not an IP address"),
        (&["--target", "absent"], "absent"),
        (&["-t", "Upper"], "Upper"),
    ] {
        let refused = sandbox.build("FROM base\nRUN echo started\n", args).fails_with(&[part]);
        assert!(!refused.stderr.contains("started"), "{}", refused.stderr);
    }
    sandbox.build("FROM scratch\n", &["--provenance=false", "--sbom=false", "--rm"]).succeeds();
}

#[test]
fn the_debug_shell_sees_what_the_failed_step_left() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.build_command("FROM base\nENV WHO=me\nWORKDIR /work\nRUN echo half > left; false\n");
    command.args(["--debug-shell", "."]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut build = command.spawn().unwrap();
    build.stdin.take().unwrap().write_all(b"echo $WHO $(cat left)\n").unwrap();
    let outcome = Outcome::from(build.wait_with_output().unwrap()).fails_with(&["exit code 1"]);
    assert_eq!(outcome.stdout, "me half\n");
}

#[test]
fn an_invisible_character_is_named() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    for (body, place, character) in [
        ("\u{200b}RUN true", "line 2", "column 1: U+200B"),
        ("COPY a\u{a0}b", "line 2", "column 7: U+00A0"),
        ("ENV a=b\nRUN true \\\u{200e}\n && true", "line 3", "column 11: U+200E"),
        ("RUN \\\n  true\u{feff}", "line 3", "column 7: U+FEFF"),
    ] {
        sandbox
            .build(&format!("\u{feff}FROM base\n{body}\n"), &[])
            .fails_with(&[&format!("{place} has an invisible"), character]);
    }
    let elsewhere = sandbox
        .build("FROM base\nLABEL a=\"\u{200b}\"\nRUN false\nLABEL b=\"\u{200b}\"", &[])
        .fails_with(&["exit code"]);
    assert!(!elsewhere.stderr.contains("invisible"), "{}", elsewhere.stderr);
}
