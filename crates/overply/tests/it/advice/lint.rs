use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use overply_testkit::{Need, require};

use super::project;
use crate::sandbox::Outcome;

const MOVE: &str = "FROM base\nCOPY src /tmp/src\nRUN true && mv /tmp/src /app\n";
const CHOWN: &str = "FROM base\r\n# the source\r\nCOPY src /app\r\nRUN chown -R 1:2 /app";

#[test]
fn text_marks_the_span_and_needs_no_store() {
    let sandbox = project(MOVE);
    let outcome = sandbox.run(&["lint"]);
    let expected = "\
warning[move-across-layers]: this mv copies 120 files (120 kB) on Docker, and ships them twice
 --> Dockerfile:3:13
  |
3 | RUN true && mv /tmp/src /app
  |             ^^^^^^^^^^^^^^^^
  |
  = help: ";
    assert!(outcome.stdout.starts_with(expected), "{outcome:?}");
    assert!(outcome.stdout.ends_with("\n\nDockerfile: 1 warning\n"), "{outcome:?}");
    assert_eq!((outcome.code, &*outcome.stderr), (Some(1), ""));
    assert!(!sandbox.store().exists());
}

#[test]
fn fail_on_decides_the_exit_status_in_every_format() {
    let sandbox = project(MOVE);
    for (level, format, code, part) in [
        ("error", "json", 0, r#""files": 120"#),
        ("warning", "sarif", 1, r#""ruleId": "move-across-layers""#),
        ("note", "github", 1, "::warning file=Dockerfile,line=3,"),
        ("NEVER", "Text", 0, "1 warning"),
    ] {
        let outcome = sandbox.run(&["lint", "--fail-on", level, "--format", format]);
        assert!(outcome.code == Some(code) && outcome.stdout.contains(part), "{outcome:?}");
    }
}

#[test]
fn github_gets_paths_from_the_top_of_the_repository() {
    let sandbox = project(MOVE);
    let absolute = sandbox.context().display().to_string();
    let uri = |context: &str| {
        let report = sandbox.run(&["lint", "--format=sarif", context]).json();
        report["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].clone()
    };
    assert_eq!(uri(&absolute), "Dockerfile");
    sandbox.shell("mkdir ../.git");
    assert_eq!([uri("."), uri(&absolute), uri("src/..")], ["context/Dockerfile"; 3]);
    assert!(sandbox.run(&["lint", "--format=github"]).stdout.contains(" file=context/Dockerfile,"));
}

#[test]
fn arguments_targets_and_ignore_files_count() {
    let sandbox = project("FROM base AS a\nARG D=/none\nCOPY src /a\nRUN rm -rf $D\n").with_env("D", "/a");
    let count = |args: &[&str]| {
        sandbox.run(&[&["lint", "--format=json"], args].concat()).json()["findings"].as_array().unwrap().len()
    };
    assert_eq!([count(&[]), count(&["--build-arg=D=/a"]), count(&["--build-arg=D"])], [0, 1, 1]);
    sandbox.shell("cp Dockerfile other; echo FROM base >>other");
    assert_eq!(
        [count(&["--build-arg=D", "-fother"]), count(&["--build-arg=D", "-fother", "--target=A"])],
        [0, 1]
    );
    sandbox.write("Dockerfile.dockerignore", "src/lib");
    assert_eq!(count(&["--build-arg=D"]), 0);
}

#[test]
fn the_patch_gives_what_fix_writes() {
    if !require(&[Need::Program("patch")]) {
        return;
    }
    let sandbox = project(CHOWN);
    let dockerfile = sandbox.context().join("Dockerfile");
    let diff = sandbox.run(&["lint", "--diff"]);
    assert_eq!((diff.code, &*fs::read_to_string(&dockerfile).unwrap()), (Some(1), CHOWN));
    sandbox.write("change", diff.stdout);
    let patched =
        sandbox.shell("patch -s --binary -p0 -o - <change; ln -s Dockerfile link; chmod 600 Dockerfile");

    assert!(sandbox.run(&["lint", "--fix", "-f", "link"]).succeeds().stderr.contains("made 1 rewrite"));
    assert!(patched.contains("# the source\r\nCOPY --chown=1:2 src /app\r\n"), "{patched}");
    assert_eq!(fs::read_to_string(&dockerfile).unwrap(), patched);
    assert_eq!(dockerfile.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(sandbox.run(&["lint", "--diff"]).succeeds().stdout, "");
}

#[test]
fn standard_input_is_checked_but_not_rewritten() {
    let sandbox = project(CHOWN);
    let run = |flag| {
        let input = File::open(sandbox.context().join("Dockerfile")).unwrap();
        Outcome::of(sandbox.command().args(["lint", "-f", "-", flag]).stdin(input))
    };
    assert!(run("--format=text").stdout.contains("<stdin>:4:5"));
    run("--fix").fails_with(&["cannot rewrite standard input"]);
}

#[test]
fn what_stops_the_check_gives_status_2() {
    let sandbox = project("FROM base\nCOPPY a b\n");
    sandbox.write("latin1", [b"# caf\xe9\n", CHOWN.as_bytes()].concat());
    sandbox.write("empty", "");
    for (args, parts) in [
        (&["."][..], &["Dockerfile:2:1", "did you mean `COPY`?"][..]),
        (&["src"], &["there is no Dockerfile in src"]),
        (&["Dockerfile"], &["not a directory", "-f Dockerfile"]),
        (&["-f", "none"], &["cannot read none"]),
        (&["-f", "empty"], &["empty: the Dockerfile has no FROM"]),
        (&["-f", "latin1", "--fix"], &["not UTF-8"]),
    ] {
        assert_eq!(sandbox.run(&[&["lint"], args].concat()).fails_with(parts).code, Some(2));
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let sandbox = project("FROM base\nCOPY . /\nRUN mv /src '/\x1b[2J\u{9b}2J\u{202e}'\n");
    sandbox.write("\x1b[2J/node_modules/a", vec![0; 1_000_000]);
    for args in [&["lint"][..], &["lint", "--format=github"], &["context"], &["context", "--why", "\x1b[2J"]]
    {
        let text = sandbox.run(args).stdout;
        assert!(text.contains("2J") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}
