//! Signals and terminals.

use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::*;

#[test]
fn signals_reach_the_command() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let text =
        "for name in HUP INT QUIT USR1 USR2 ALRM; do trap \"echo $name\" $name; done; trap 'exit 7' TERM
        echo ready; for _ in $(seq 3000); do sleep 0.05; done";
    let mut running = Background::start(&mut script(&sandbox, "--rm base", text));
    let signals = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::ALARM];
    for (signal, name) in signals.into_iter().zip(["HUP", "INT", "QUIT", "USR1", "USR2", "ALRM"]) {
        running.signal(signal);
        assert_eq!(running.line(), name);
    }
    running.signal(Signal::TERM);
    assert_eq!(running.exit_code(), Some(7));
}

#[test]
fn the_third_interrupt_kills_a_command_that_goes_on() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let text = "trap 'echo no' INT; echo ready; for _ in $(seq 3000); do sleep 0.05; done";
    let mut running = Background::start(&mut script(&sandbox, "--rm base", text));
    for _ in 0..2 {
        running.signal(Signal::INT);
        assert_eq!(running.line(), "no");
    }
    running.signal(Signal::INT);
    assert_eq!(running.exit_code(), Some(137));
    assert_eq!(stdout(&sandbox, "ps -aq"), "");
}

#[test]
fn a_container_dies_with_the_process_that_runs_it() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let marker = format!("300.{}", std::process::id());
    let is_alive =
        || Command::new("pgrep").args(["-f", &format!("^sleep {marker}")]).output().unwrap().status.success();
    for flags in ["--name kept", "--rm --name gone -v /anonymous"] {
        let text = format!("setsid sleep {marker} & {IDLE}");
        let running = Background::start(&mut script(&sandbox, &format!("{flags} base"), &text));
        eventually("the start of a child", is_alive);
        drop(running);
        eventually("the end of every process", || !is_alive());
    }
    let listed = json(&sandbox, "ps -a --json");
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!((&listed[0]["name"], &listed[0]["exit_code"]), (&"kept".into(), &137.into()));
    assert_eq!(stdout(&sandbox, "volume ls -q"), "");
}

#[test]
fn a_failure_after_the_start_loses_nothing_that_was_written() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let text = format!("echo written | tee /own >/data/file; {IDLE}");
    let running = Background::start(&mut script(&sandbox, "--name db -v new:/data base", &text));
    let helper = sandbox.shell(&format!("pgrep -P {}", running.child.id()));
    let helper = Pid::from_raw(helper.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(helper, Signal::KILL).unwrap();
    assert_eq!(running.exit_code(), Some(125));
    stdout(&sandbox, "commit db after");
    assert_eq!(stdout(&sandbox, "run --rm -v new:/data after cat /own /data/file"), "written\nwritten\n");
}

#[test]
fn a_reader_that_leaves_ends_the_command() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    for flags in ["--rm base", "--rm -t base"] {
        // As the first process, the shell dies of neither SIGPIPE nor SIGTERM.
        let mut endless = script(&sandbox, flags, "while :; do echo y || sleep 0.1; done");
        let mut child = endless.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
        eventually("the end of run", || child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
    let full = File::create("/dev/full").unwrap();
    Outcome::of(command(&sandbox, "run --rm base echo lost").stdout(full)).fails_with(&["No space left"]);
}

#[test]
fn a_reader_that_stalls_delays_neither_sigterm_nor_rm() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    for name in ["signalled", "removed"] {
        let mut running =
            Background::start(&mut script(&sandbox, &format!("--name {name} base"), "echo ready; exec yes"));
        eventually("a full pipe", || rustix::io::ioctl_fionread(running.stdout.get_ref()).unwrap() > 32_000);
        match name {
            "signalled" => running.signal(Signal::TERM),
            _ => drop(stdout(&sandbox, "rm -f removed")),
        }
        eventually("the end of run", || running.child.try_wait().unwrap().is_some());
    }
}

#[test]
fn the_command_inherits_no_ignored_or_blocked_signal_and_no_raised_limit() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let printed = sandbox.shell(&format!(
        "ulimit -Sn 1000; env --ignore-signal=HUP,CHLD --block-signal=USR1 {} --store ../store \
         run --rm base grep -hE 'Sig(Ign|Blk)|open files' /proc/self/status /proc/self/limits",
        env!("CARGO_BIN_EXE_overply")
    ));
    let words: Vec<&str> = printed.split_whitespace().take(8).collect();
    assert_eq!(words.join(" "), "SigBlk: 0000000000000000 SigIgn: 0000000000000000 Max open files 1000");
}

struct Terminal {
    master: File,
    slave: File,
}

impl Terminal {
    fn open() -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        Self { slave: pty::ioctl_tiocgptpeer(&master, flags).unwrap().into(), master: master.into() }
    }

    fn start(&self, command: &mut Command) -> Child {
        let end = || self.slave.try_clone().unwrap();
        rustix::io::ioctl_fionbio(&self.master, true).unwrap();
        command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap()
    }

    fn resize(&self, ws_row: u16, ws_col: u16) {
        termios::tcsetwinsize(&self.master, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    #[track_caller]
    fn answers(&mut self, keys: &str, expected: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
        let mut seen = Vec::new();
        eventually(expected, || {
            let _ = self.master.read_to_end(&mut seen);
            String::from_utf8_lossy(&seen).contains(expected)
        });
    }

    fn echoes(&self) -> bool {
        termios::tcgetattr(&self.slave).unwrap().local_modes.contains(LocalModes::ECHO)
    }
}

#[test]
fn a_shell_works_on_a_terminal() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let mut terminal = Terminal::open();
    terminal.resize(31, 97);
    let mut child = terminal.start(&mut command(&sandbox, "run --rm -it -u app base sh"));
    terminal.answers("", "$ ");
    assert!(!terminal.echoes());
    terminal.answers("echo $(tty) $TERM $(stty size) >/dev/tty\r", "/dev/pts/0 xterm 31 97\r\n");
    terminal.answers("test /dev/console -ef /dev/pts/0 && echo $((6 * 7)) >/dev/stderr\r", "42\r\n");

    terminal.resize(40, 120);
    rustix::process::kill_process(Pid::from_child(&child), Signal::WINCH).unwrap();
    terminal.answers("while stty size | grep -q 97; do :; done; stty size\r", "40 120\r\n");

    terminal.answers("sh -c 'echo $((7 * 8)); exec sleep 300'\r", "56\r\n");
    terminal.answers("\x03", "$ ");
    terminal.answers("exit $?\r", "\n");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(terminal.echoes());

    let outcome = Outcome::of(&mut script(&sandbox, "--rm -t base", "echo out; echo err >&2")).succeeds();
    assert_eq!(outcome.stdout, "out\r\nerr\r\n");
}

#[test]
fn prune_asks_first_on_a_terminal() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    stdout(&sandbox, "run base true");
    for (answer, left) in [("\r", 1), ("y\r", 0)] {
        let mut terminal = Terminal::open();
        let mut child = terminal.start(&mut command(&sandbox, "prune"));
        terminal.answers(answer, "[y/N]");
        assert!(child.wait().unwrap().success());
        assert_eq!(stdout(&sandbox, "ps -aq").lines().count(), left);
    }
}

#[test]
fn a_signal_ends_a_build_whose_log_is_not_read() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    for output in ["type=image", "type=local,dest=out"] {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut build = sandbox.build_command("FROM base\nRUN yes\n");
        let mut child = build.args(["-o", output, "."]).stderr(writer.try_clone().unwrap()).spawn().unwrap();
        eventually("a full pipe", || {
            let mut polled = [rustix::event::PollFd::new(&writer, rustix::event::PollFlags::OUT)];
            rustix::event::poll(&mut polled, Some(&Default::default())) == Ok(0)
        });
        rustix::process::kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        eventually("the end", || child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().code(), Some(143));
        drop(reader);
    }
}

#[test]
fn a_build_outlives_the_reader_of_its_log() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let (_, writer) = std::io::pipe().unwrap();
    let mut build = sandbox.build_command("FROM base\nRUN seq 20000 | tee /lines\n");
    assert!(build.args(["--debug", "-t", "app", "."]).stderr(writer).status().unwrap().success());
    assert_eq!(sh(&sandbox, "--rm app", "tail -n 1 /lines"), "20000\n");
}
