//! What an executor is given, and what becomes of its answer.

use overply_builder::{BuildError, BuildOptions, MountSource, Stream};

use crate::fixture::{Fixture, build, silent};

#[test]
fn a_step_runs_again_only_when_what_it_follows_changes() {
    let fixture = Fixture::new();
    let session = fixture.session(|_, process, _| Ok(process.cwd.to_owned()));
    let options =
        fixture.options("FROM scratch AS out\nRUN first\nWORKDIR /app\nCOPY file .\nRUN second", "out");
    fixture.write("file", "one");
    build(&session, &options).unwrap();
    assert_eq!(fixture.ran(), ["first", "second"]);
    assert_eq!(
        ["out/first", "out/second", "out/app/file"].map(|name| fixture.read(name)),
        ["/", "/app", "one"]
    );
    assert_eq!(build(&session, &options).unwrap(), [""; 0]);
    assert_eq!(fixture.ran(), [""; 0]);

    fixture.write("file", "two");
    assert_eq!(build(&session, &options).unwrap(), ["./file changed its content"]);
    assert_eq!((fixture.ran(), fixture.read("out/app/file")), (vec!["second".into()], "two".into()));
}

#[test]
fn executors_share_results_unless_one_adds_to_the_key() {
    let fixture = Fixture::new();
    let options = fixture.options("FROM scratch AS out\nRUN step", "out");
    let runs = [None, None, Some("own"), Some("own")].map(|key_part| {
        build(&fixture.keyed_session(key_part, silent), &options).unwrap();
        fixture.ran().len()
    });
    assert_eq!(runs, [1, 0, 1, 0]);
}

#[test]
fn mounts_come_with_their_contents() {
    let fixture = Fixture::new();
    let session = fixture.session(|_, process, _| {
        let mounts = process.mounts.iter().map(|mount| {
            let shown = match &mount.source {
                MountSource::Snapshot { snapshot, path } => {
                    snapshot.tree().get(path).unwrap().unwrap().entry.size().to_string()
                }
                MountSource::Cache(directory) => {
                    let earlier = directory.read_dir().unwrap().count();
                    std::fs::write(directory.join("kept"), "").unwrap();
                    earlier.to_string()
                }
                MountSource::File { content, owner } => {
                    format!("{} {:o}", content.escape_ascii(), owner.mode)
                }
                MountSource::Tmpfs { .. } | MountSource::Agent { .. } => panic!("not asked for"),
            };
            format!("{} {shown}, ", mount.target)
        });
        Ok(mounts.chain(process.env.last().cloned()).collect())
    });
    fixture.write("file", "12345");
    let flags = "--mount=source=file,target=/b --mount=type=cache,target=/c --mount=type=secret,id=s,target=/s,env=S --mount=type=ssh";
    let options = fixture.options(&format!("FROM scratch AS out\nRUN {flags} one\nRUN {flags} two"), "out");
    build(&session, &BuildOptions { secrets: [("s".into(), "hush".into())].into(), ..options }).unwrap();
    assert_eq!(fixture.read("out/one"), "/b 5, /c 0, /s hush 400, S=hush");
    assert_eq!(fixture.read("out/two"), "/b 5, /c 1, /s hush 400, S=hush");
}

#[test]
fn a_failure_has_its_line_and_last_output_and_keeps_the_steps_before_it() {
    let fixture = Fixture::new();
    let session = fixture.session(|_, process, console| {
        console.write(Stream::Stderr, b"no good");
        if process.argv[2] == "bad" { Err(console.failure(3, || Ok(()))) } else { Ok(String::new()) }
    });
    let dockerfile = "FROM scratch AS out\nRUN fine\nRUN bad";
    for ran in [&["bad", "fine"][..], &["bad"]] {
        let error = build(&session, &fixture.options(dockerfile, "out")).unwrap_err();
        assert_eq!(&dockerfile[error.span().unwrap().range()], "RUN bad");
        assert_eq!(error.last_output(), ["no good"]);
        assert!(
            matches!(error, BuildError::Step { cause, .. } if matches!(*cause, BuildError::Exit { code: 3, .. }))
        );
        assert_eq!(fixture.ran(), ran);
    }
}
