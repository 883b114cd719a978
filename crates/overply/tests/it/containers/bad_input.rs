//! What is refused is named, and leaves nothing behind.

use super::*;

#[test]
fn a_run_that_cannot_start_leaves_nothing() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    sandbox.write("vars", "A=1\nbad name=2\n");
    sandbox.write("file", "");
    let before = json(&sandbox, "df --json");
    let long_name = format!("--hostname {} base", "h".repeat(70));
    for (words, code, named) in [
        ("--pull never ghost", 125, "ghost"),
        ("Upper", 125, "Upper"),
        ("--pull never --platform linux/s390x base", 125, "linux/s390x"),
        ("base ghost", 127, "\"ghost\""),
        ("base /no/such/file", 127, "/no/such/file"),
        ("base /etc/passwd", 126, "/etc/passwd"),
        ("base /etc", 126, "directory"),
        ("--entrypoint= base", 125, "no default command"),
        ("-u ghost base", 125, "\"ghost\""),
        ("-u app:ghosts base", 125, "\"ghosts\""),
        ("-v a:relative base", 125, "a:relative"),
        ("-v a:/a:sideways base", 125, "sideways"),
        ("-v other:/data base", 125, "/data"),
        ("-v ./file:/etc base", 125, "/etc"),
        ("-v a:/etc/passwd base", 125, "/etc/passwd"),
        ("--tmpfs /t:size=lots base", 125, "size=lots"),
        ("-w relative base", 125, "relative"),
        ("-w /etc/passwd base", 125, "/etc/passwd"),
        ("-e =x base", 125, "--env"),
        ("--env-file vars base", 125, "vars:2"),
        ("--env-file missing base", 125, "missing"),
        ("--name a/b base", 125, "a/b"),
        ("--network backend base", 125, "backend"),
        (&long_name, 125, "hhhh"),
        ("-d base ghost", 127, "\"ghost\""),
        ("-d --rm base /etc", 126, "directory"),
        ("-d --init base ghost", 127, "\"ghost\""),
        ("-d -u ghost base", 125, "\"ghost\""),
        ("--restart always base", 125, "no daemon"),
        ("--link db base", 125, "--link is not supported"),
        ("--pod web base", 125, "--pod is not supported"),
        ("-p 80:eighty base", 125, "80:eighty"),
        ("--stop-signal NOPE base", 125, "NOPE"),
        ("--health-interval 5 base", 125, "duration"),
        ("--log-opt tag=x base", 125, "tag=x"),
        ("--mount type=bind,src=./ghost,dst=/a base", 125, "./ghost"),
        ("--mount type=tmpfs,dst=/a,volume-nocopy base", 125, "volume"),
        ("--ulimit nofile=2:1 base", 125, "soft limit"),
        ("--memory=1m base", 125, "at least 6m"),
        ("--shm-size big base", 125, "expected a size"),
        ("-it base", 125, "not a TTY"),
        ("--no-such-flag base", 125, "--no-such-flag"),
    ] {
        let outcome =
            overply(&sandbox, &format!("run -v named:/data -v /anonymous -v ./made/here:/bound {words}"));
        assert_eq!(outcome.fails_with(&[named]).code, Some(code), "{words}");
    }
    let after = json(&sandbox, "df --json");
    for kind in ["images", "containers", "volumes", "cache"] {
        assert_eq!(after[kind], before[kind], "{kind}");
    }
    assert!(!sandbox.context().join("made").exists());
    assert_eq!(sandbox.shell("find ../store/containers ../store/volumes ../store/tmp -mindepth 1"), "");
}

#[test]
fn what_is_in_use_or_unknown_is_named() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let _running = Background::start(&mut script(&sandbox, "--name web -v data:/data base", IDLE));
    for (words, parts) in [
        ("run --name web base true", &["\"web\"", "in use"][..]),
        ("rm web", &["\"web\"", "running", "rm -f"]),
        ("start -a web", &["\"web\"", "running"]),
        ("clone web web", &["\"web\"", "in use"]),
        ("port web 80", &["80/tcp"]),
        ("ps --filter colour=red", &["colour"]),
        ("inspect -f {{.Nope}} web", &["Nope"]),
        ("compose up", &["`compose` is not supported"]),
        ("network create backend", &["bridges"]),
        ("-H tcp://elsewhere ps", &["HTTP API"]),
        ("volume rm data", &["\"data\"", "\"web\""]),
        ("volume create ../up", &["../up"]),
        ("commit -c RUN web app", &["RUN"]),
        ("commit web Upper", &["Upper"]),
    ] {
        overply(&sandbox, words).fails_with(parts);
    }
    for words in [
        "start -a",
        "rm",
        "diff",
        "commit",
        "inspect",
        "stop",
        "kill",
        "restart",
        "wait",
        "logs",
        "port",
        "volume rm",
        "volume inspect",
    ] {
        overply(&sandbox, &format!("{words} ghost")).fails_with(&["ghost"]);
    }
    let space = json(&sandbox, "df --json");
    assert_eq!(["images", "containers", "volumes"].map(|kind| space[kind]["count"].as_u64()), [Some(1); 3]);
}
