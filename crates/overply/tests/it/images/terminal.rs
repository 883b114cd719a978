//! What differs on a terminal.

use std::fs::File;
use std::io::{Read, Write};

use overply_testkit::{HttpReply, HttpServer};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};

use crate::sandbox::{Outcome, Sandbox};

/// The user's side, and the program's.
fn terminal() -> (File, File) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let user = pty::openpt(flags).unwrap();
    pty::unlockpt(&user).unwrap();
    let program = pty::ioctl_tiocgptpeer(&user, flags).unwrap();
    (user.into(), program.into())
}

fn read_until(user: &mut File, end: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(end.as_bytes()) {
        let mut byte = [0];
        user.read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    String::from_utf8(seen).unwrap()
}

#[test]
fn a_password_is_not_shown_and_the_echo_comes_back() {
    let server = HttpServer::start(|request| match request.header("authorization") {
        Some("Basic bWU6c2VjcmV0") => HttpReply::new(200, "{}"),
        _ => HttpReply::new(401, "").header("WWW-Authenticate", "Basic"),
    });
    for (typed, code, ending) in [("secret\n", 0, "hint:"), ("secret\x03", 130, "error:")] {
        let (sandbox, (mut user, program)) = (Sandbox::new(), terminal());
        let mut login = sandbox.command();
        login.args(["login", server.address()]).stdout(std::process::Stdio::null());
        let mut child = login.stdin(program.try_clone().unwrap()).stderr(program).spawn().unwrap();
        drop(login);
        read_until(&mut user, "Username: ");
        user.write_all(b"me\n").unwrap();
        read_until(&mut user, "Password: ");
        user.write_all(typed.as_bytes()).unwrap();
        assert!(!read_until(&mut user, ending).contains("secret"));
        assert_eq!(child.wait().unwrap().code(), Some(code));
        assert!(tcgetattr(&user).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ISIG));
    }
}

#[test]
fn archives_stay_off_a_terminal() {
    let (sandbox, (_user, program)) = (Sandbox::new(), terminal());
    Outcome::of(sandbox.command().arg("load").stdin(program.try_clone().unwrap())).fails_with(&["-i"]);
    Outcome::of(sandbox.command().args(["save", "app"]).stdout(program)).fails_with(&["terminal", "-o"]);
}
