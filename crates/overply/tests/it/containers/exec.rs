//! `exec`.

use super::*;

#[test]
fn a_further_command_is_confined_as_the_first_is() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    let limits = overply_runtime::Limits { pids: Some(50), ..Default::default() }
        .check()
        .map_or("", |()| "--pids-limit 50");
    let describe = "grep -E '^(Cap|Seccomp|NoNewPrivs|[UG]id|Groups|Umask|SigBlk)' /proc/self/status; cat /proc/self/cgroup /proc/self/limits
        for kind in cgroup ipc mnt net pid uts; do readlink /proc/self/ns/$kind; done; ls /proc/self/fd; env | sort; echo ready";
    for user in ["root", "app"] {
        let id = services.detach(
            &format!("{limits} --ulimit nofile=99 -u {user} -w /tmp -e A=1 base"),
            &format!("{describe}; exec sleep 300"),
        );
        assert_eq!(services.exec(&id, describe), stdout(&services, &format!("logs {id}")));
    }
}

#[test]
fn exec_takes_dockers_flags_and_gives_its_codes() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    services.detach("--network none --name one -e A=1 -e B=1 base", IDLE);
    assert_eq!(services.exec("-u app -w /tmp -e B=2 one", "id -un; pwd; echo $A$B"), "app\n/tmp\n12\n");
    assert_eq!(services.exec("-t one", "test -t 0; echo $TERM"), "xterm\r\n");
    let input = || std::fs::File::open(services.write("input", "typed")).unwrap();
    for (flags, echoed) in [("-i", "typed"), ("", "")] {
        assert_eq!(
            Outcome::of(command(&services, &format!("exec {flags} one cat")).stdin(input())).stdout,
            echoed
        );
    }
    for (words, code) in [
        ("one false", 1),
        ("one ghost", 127),
        ("-d one ghost", 127),
        ("one /etc", 126),
        ("-w /ghost one true", 126),
        ("-u ghost one true", 1),
        ("ghost true", 1),
    ] {
        assert_eq!(overply(&services, &format!("exec {words}")).code, Some(code), "{words}");
    }

    // Neither of these is waited for.
    assert_eq!(services.exec("one", "sleep 301 & echo left"), "left\n");
    stdout(&services, "exec -d one sleep 302");
    let running = services.exec("one", "ps -o args");
    assert!(running.contains("sleep 301") && running.contains("sleep 302"), "{running}");

    let joined = Background::start(command(&services, "exec one sh -c").arg(IDLE));
    stdout(&services, "kill one");
    assert_eq!(joined.exit_code(), Some(137));
}

#[test]
fn the_binary_that_becomes_a_command_is_read_only() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    services.detach("--network none --name one base", IDLE);
    let supervisor = services.processes("one")[1].as_raw_nonzero();
    let answer = services.shell(&format!("LC_ALL=C chmod u+r /proc/{supervisor}/exe 2>&1 || true"));
    assert!(answer.contains("Read-only"), "{answer}");
}
