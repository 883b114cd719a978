use overply_runtime::{Cancel, Error, Exit, Stdio, Stream};

use crate::Fixture;

#[test]
fn streams_output_and_gives_the_exit_code() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.spec.argv = ["sh", "-c", "cat; seq 100000; echo oops >&2; exit 7"].map(String::from).into();
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let mut collect = |stream, bytes: &[u8]| {
        if stream == Stream::Stdout { &mut out } else { &mut err }.extend(bytes.to_vec())
    };
    let exit = fixture.runtime.run(&fixture.spec, Stdio::Capture(&mut collect), &Cancel::default());
    assert_eq!(exit, Ok(Exit::Code(7)));
    assert_eq!((out.len(), &*err), (588_895, &b"oops\n"[..]));
}

#[test]
fn runs_as_the_user_in_the_directory_with_the_environment() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.write("etc/passwd", b"app:x:10:20::/home/app:/bin/sh\n", 0o644);
    fixture.write("etc/group", b"audio:x:29:app\n", 0o644);
    fixture.spec.user = "app".into();
    fixture.spec.cwd = "/new/place".into();
    fixture.spec.env = vec!["A=1".into(), "A=2=3".into()];
    let script =
        "echo $(id -u) $(id -G) $HOME $(pwd) $A $(umask) > /dev/stdout; grep CapEff /proc/self/status";
    assert_eq!(fixture.sh(script), "10 20 29 /home/app /new/place 2=3 0022\nCapEff:\t0000000000000000\n");
    assert_eq!(fixture.run(&["env"]).unwrap().1.lines().count(), 3);
    fixture.spec.user = "ghost".into();
    assert_eq!(fixture.run(&["true"]), Err(Error::UnknownUser("ghost".into())));
}

#[test]
fn says_why_a_command_cannot_start() {
    let Some(fixture) = Fixture::new() else { return };
    let mut foreign = b"\x7fELF\x02\x01\x01".to_vec();
    foreign.resize(128, 0);
    (foreign[16], foreign[18]) = (2, 75);
    fixture.write("foreign", &foreign, 0o755);
    fixture.write("windows", b"#!/bin/sh\r\n", 0o755);
    fixture.write("bare", b"echo hello\n", 0o755);
    fixture.write("plain", b"#!/bin/sh\n", 0o644);
    for (command, code, reason) in [
        ("nothing", 127, "not found in $PATH"),
        ("/nothing", 127, "No such file"),
        ("/windows", 127, r#"interpreter "/bin/sh\r""#),
        ("/bare", 126, "exec format error"),
        ("/plain", 126, "Permission denied"),
        ("/bin", 126, "directory"),
        ("/foreign", 126, "binfmt_misc"),
    ] {
        let error = fixture.run(&[command]).unwrap_err();
        assert!(error.exit_code() == code && error.to_string().contains(reason), "{command}: {error}");
    }
    assert_eq!(fixture.run(&[]), Err(Error::NoCommand));
}

#[test]
fn cancelling_ends_every_process() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.spec.argv = ["sh", "-c", "sleep 1000 & echo; wait"].map(String::from).into();
    let cancel = Cancel::default();
    let mut on_output = |_, _: &[u8]| {
        std::thread::scope(|scope| drop(scope.spawn(|| cancel.cancel())));
    };
    // `run` returns only when no process holds the output pipes.
    assert_eq!(
        fixture.runtime.run(&fixture.spec, Stdio::Capture(&mut on_output), &cancel),
        Err(Error::Cancelled)
    );
    assert_eq!(
        fixture.runtime.run(&fixture.spec, Stdio::Capture(&mut |_, _| ()), &cancel),
        Err(Error::Cancelled)
    );
}

#[test]
fn background_processes_end_with_the_command() {
    let Some(fixture) = Fixture::new() else { return };
    assert_eq!(fixture.sh("setsid sleep 1000 & echo $$"), "1\n");
}
