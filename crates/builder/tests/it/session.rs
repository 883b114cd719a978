//! Several builds on one session.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use overply_builder::{BuildError, BuildOptions, Cancel, DockerfileSource, Event, Stream};

use crate::fixture::{Fixture, build, silent};

const TARGETS: &str = "FROM scratch AS common\nRUN common\n\
                       FROM common AS a\nRUN --mount=type=secret,id=s,env=S a\n\
                       FROM common AS b\nRUN --mount=type=secret,id=s,env=S b\n";

#[test]
fn two_targets_share_their_common_step_and_nothing_else() {
    let (fixture, both) = (Fixture::new(), Barrier::new(2));
    let session = fixture.session(move |_, process, console| {
        if process.argv[2] != "common" {
            both.wait();
            console.write(Stream::Stdout, format!("{} has {}", process.argv[2], process.env[1]).as_bytes());
        }
        Ok(process.env.last().unwrap().clone())
    });
    thread::scope(|scope| {
        for target in ["a", "b"] {
            let (fixture, session) = (&fixture, &session);
            scope.spawn(move || {
                let secrets = [("s".into(), format!("secret-{target}").into())].into();
                let heard =
                    build(session, &BuildOptions { secrets, ..fixture.options(TARGETS, target) }).unwrap();
                let output: Vec<_> = heard.iter().filter(|line| line.contains("S=")).collect();
                assert_eq!(output, [&format!("{target} has S=***")]);
                assert_eq!(fixture.read(&format!("{target}/{target}")), format!("S=secret-{target}"));
            });
        }
    });
    assert_eq!(fixture.ran(), ["a", "b", "common"]);
}

#[test]
fn a_build_that_waits_for_another_can_be_cancelled_alone() {
    let (fixture, release, (entered, has_entered)) = (Fixture::new(), Arc::new(Barrier::new(2)), channel());
    let released = release.clone();
    let session = fixture.session(move |_, process, _| {
        if process.argv[2] == "common" {
            entered.send(()).unwrap();
            released.wait();
        }
        Ok(String::new())
    });
    thread::scope(|scope| {
        scope.spawn(|| build(&session, &fixture.options(TARGETS, "a")).unwrap());
        has_entered.recv().unwrap();
        let cancel = Cancel::default();
        let stopped = session.build(&fixture.options(TARGETS, "b"), cancel.clone(), move |event| {
            if let Event::Started { .. } = event {
                cancel.cancel();
            }
        });
        release.wait();
        assert!(matches!(stopped, Err(BuildError::Cancelled)));
    });
    assert_eq!(fixture.ran(), ["a", "common"]);
}

#[test]
fn the_cache_limit_drops_what_ended_builds_used() {
    let fixture = Fixture::new();
    let session = fixture.session(silent);
    let snapshots = || fixture.path("store/data/snapshots").read_dir().unwrap().count();
    build(&session, &fixture.options("FROM scratch AS out\nRUN one\nRUN two", "out")).unwrap();
    assert_eq!(snapshots(), 2);
    build(&session, &BuildOptions { cache_limit: Some(0), ..fixture.options("FROM scratch AS out", "out") })
        .unwrap();
    assert_eq!(snapshots(), 0);
}

#[test]
fn the_dockerfile_may_come_from_the_context() {
    let fixture = Fixture::new();
    let session = fixture.session(silent);
    let options =
        BuildOptions { dockerfile: DockerfileSource::InContext(None), ..fixture.options("", "out") };
    assert_eq!(build(&session, &options).unwrap_err().to_string(), "there is no Dockerfile in the context");
    fixture.write("Containerfile", "FROM scratch AS out\nRUN step");
    let (told, heard) = channel();
    let listener = move |event: Event<'_>| {
        if let Event::Dockerfile { name, .. } = event {
            told.send(name.to_owned()).unwrap();
        }
    };
    session.build(&options, Cancel::default(), listener).unwrap();
    assert_eq!((heard.recv().unwrap(), fixture.ran()), ("Containerfile".into(), vec!["step".into()]));
}

#[test]
fn only_some_of_many_stages_run_at_once() {
    let (fixture, running) = (Fixture::new(), AtomicUsize::new(0));
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let session = fixture.session(move |_, _, _| {
        seen.fetch_max(running.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        thread::sleep(Duration::from_millis(200));
        running.fetch_sub(1, Ordering::Relaxed);
        Ok(String::new())
    });
    let limit = (2 * thread::available_parallelism().unwrap().get()).max(8);
    let stages = (0..3 * limit).map(|number| format!("FROM scratch\nRUN {number}\n"));
    let copies = (0..3 * limit).map(|number| format!("COPY --from={number} / /\n"));
    let dockerfile: String = stages.chain(["FROM scratch AS out\n".into()]).chain(copies).collect();
    build(&session, &fixture.options(&dockerfile, "out")).unwrap();
    assert_eq!(fixture.path("out").read_dir().unwrap().count(), 3 * limit);
    assert!((2..=limit).contains(&most.load(Ordering::Relaxed)), "{most:?}");
}
