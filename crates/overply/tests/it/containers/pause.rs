//! `commit` of a container that is running.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use super::*;
use crate::sandbox::ENGINES;

/// At any one moment `a` is `b` or one more, and files come and go in a grandchild.
const BUSY: &str = "cd /tmp; echo >a; echo >b
    (while :; do mkdir d$((i = (i + 1) % 20)); seq 999 >d$i/f; rm -rf d$(((i + 7) % 20)); done; :) &
    echo ready; while :; do echo >>a; echo >>b; done";

#[test]
fn a_busy_container_is_committed_as_of_one_moment() {
    for engine in ENGINES {
        let Some(sandbox) = loaded(Sandbox::new().with_env("OVERPLY_ENGINE", engine)) else { return };
        let _busy = Background::start(&mut script(&sandbox, "--name busy base", BUSY));
        let mut sizes = Vec::new();
        for _ in 0..3 {
            stdout(&sandbox, "commit busy moment");
            let found = sh(&sandbox, "--rm moment", "stat -c %s /tmp/a /tmp/b");
            let [a, b] = found.lines().map(|size| size.parse::<u64>().unwrap()).collect::<Vec<_>>()[..]
            else {
                panic!("{found}")
            };
            assert!(a == b || a == b + 1, "{engine}: {a} and {b}");
            sizes.push(a);
        }
        assert!(sizes[0] < sizes[2], "{engine}: the container did not go on");
        stdout(&sandbox, "rm -f busy");
    }
}

#[test]
fn a_pause_ends_with_whoever_asked_for_it() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let text = "sleep 300 & kill -STOP $!; echo ready
        while :; do grep State /proc/$!/status >>/out/log; done";
    let running = Background::start(&mut script(&sandbox, "--name busy -v ./out:/out base", text));
    let log = || std::fs::read_to_string(sandbox.context().join("out/log")).unwrap_or_default();
    let id = stdout(&sandbox, "ps -q --no-trunc");
    let directory = std::fs::File::open(sandbox.store().join("containers").join(id.trim())).unwrap();
    let pause = || {
        let mut connection =
            UnixStream::connect(format!("/proc/self/fd/{}/control", directory.as_raw_fd())).unwrap();
        connection.write_all(b"p\0").and_then(|()| connection.read_exact(&mut [0])).unwrap();
        connection
    };
    let (connection, before) = (pause(), log().lines().count());
    stdout(&sandbox, "commit --pause=false busy");
    assert_eq!(log().lines().count(), before);
    drop(connection);
    eventually("going on", || log().lines().count() > before + 2);
    assert!(log().lines().nth(before + 1).unwrap().contains("stopped"), "what was stopped stays so");

    let _connection = pause();
    stdout(&sandbox, "rm -f busy");
    assert_eq!(running.exit_code(), Some(137));
}
