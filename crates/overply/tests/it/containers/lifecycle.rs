//! `ps`, `start`, `inspect`, `rm`, `df` and `prune`.

use serde_json::json;

use super::*;
use crate::sandbox::ENGINES;

#[test]
fn a_stopped_container_starts_again_with_its_files() {
    for engine in ENGINES {
        let Some(sandbox) = loaded(Sandbox::new().with_env("OVERPLY_ENGINE", engine)) else { return };
        let text = "echo x >>/runs; cat; exit $(wc -l </runs)";
        assert_eq!(Outcome::of(&mut script(&sandbox, "-i --name job base", text)).code, Some(1), "{engine}");
        let input = || std::fs::File::open(sandbox.write("input", "typed")).unwrap();
        for (flags, code, echoed) in [("-a", 2, ""), ("-ai", 3, "typed")] {
            let outcome = Outcome::of(command(&sandbox, &format!("start {flags} job")).stdin(input()));
            assert_eq!(
                (outcome.code, &*outcome.stdout),
                (Some(code), echoed),
                "{engine}: {}",
                outcome.stderr
            );
        }
        assert_eq!(json(&sandbox, "inspect job")[0]["State"]["ExitCode"], 3);
    }
}

#[test]
fn containers_are_listed_inspected_and_removed() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    stdout(&sandbox, "run --name done -e A=1 -v data:/data:ro base true");
    let running = Background::start(&mut script(&sandbox, "--rm base", IDLE));
    eventually("the listing of a running container", || !stdout(&sandbox, "ps -q").is_empty());
    let id = stdout(&sandbox, "ps -q");
    let table = stdout(&sandbox, "ps -a");
    let rows: Vec<&str> = table.lines().collect();
    assert!(rows[1].starts_with(id.trim()) && rows[1].contains("Up "), "{table}");
    assert!(rows[2].contains("Exited (0)") && rows[2].ends_with("done"), "{table}");

    let inspected = json(&sandbox, "inspect done base");
    let (container, image) = (&inspected[0], &inspected[1]);
    assert_eq!((&container["Name"], &container["Image"]), (&json!("/done"), &image["Id"]));
    assert_eq!(container["Config"]["Env"][1], "A=1");
    assert_eq!(
        (&container["Mounts"][0]["Name"], &container["Mounts"][0]["RW"]),
        (&json!("data"), &json!(false))
    );
    assert_eq!((&image["RepoTags"], &image["Config"]["Cmd"]), (&json!(["base:latest"]), &json!(["/bin/sh"])));
    overply(&sandbox, "inspect --type image done").fails_with(&["done"]);

    assert_eq!(stdout(&sandbox, &format!("rm -f {} ghost", &id[..6])), format!("{}\n", &id[..6]));
    assert_eq!(running.exit_code(), Some(137));
    assert_eq!(overply(&sandbox, "rm ghost done").fails_with(&["ghost"]).stdout, "done\n");
    assert_eq!(json(&sandbox, "ps -a --json"), json!([]));
}

#[test]
fn prune_spares_named_volumes_and_what_is_in_use() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    bake(&sandbox, "app", "echo old >/note", &[]);
    bake(&sandbox, "app", "echo new >/note", &[]);
    let text = "head -c 1000000 /dev/zero | tee /big /named/big >/anonymous/big";
    sh(&sandbox, "--name done -v named:/named -v /anonymous base", text);
    let running = Background::start(&mut script(&sandbox, "--name live -v /held app", IDLE));
    let counts = || {
        let space = json(&sandbox, "df --json");
        ["images", "containers", "volumes"].map(|kind| space[kind]["count"].as_u64().unwrap())
    };
    assert_eq!(counts(), [3, 2, 3]);
    let space = json(&sandbox, "df --json");
    assert_eq!(
        ["containers", "volumes"].map(|kind| space[kind]["bytes"].as_u64().unwrap() / 1_000_000),
        [1, 2]
    );

    assert!(json(&sandbox, "prune -f --json")["freed_bytes"].as_u64().unwrap() >= 1_000_000);
    assert_eq!(counts(), [2, 1, 3]);
    stdout(&sandbox, "prune -f --all --volumes");
    assert_eq!(counts(), [1, 1, 2]);
    assert_eq!(sh(&sandbox, "--rm -v named:/named app", "cat /note; wc -c </named/big"), "new\n1000000\n");

    drop(running);
    eventually("the removal of everything", || {
        stdout(&sandbox, "prune -f --all --volumes");
        json(&sandbox, "df --json")["cache"]["bytes"] == 0
    });
    assert_eq!((counts(), &*stdout(&sandbox, "volume ls -q")), ([0, 0, 1], "named\n"));
}

#[test]
fn prune_needs_a_yes_also_off_a_terminal() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    stdout(&sandbox, "run base true");
    overply(&sandbox, "prune --volumes").fails_with(&["nothing was removed", "-f"]);
    for (answer, left) in [(&b"n\n"[..], 1), (b"\xff", 1), (b"Yes\r\n", 0)] {
        let input = std::fs::File::open(sandbox.write("answer", answer)).unwrap();
        Outcome::of(command(&sandbox, "prune").stdin(input)).succeeds();
        assert_eq!(stdout(&sandbox, "ps -aq").lines().count(), left);
    }
}

#[test]
fn a_removal_keeps_no_other_command_waiting() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let id = {
        stdout(&sandbox, "run --name slow base true");
        stdout(&sandbox, "ps -aq --no-trunc")
    };
    // `rm` waits for this lock, as it does for the last process of a container.
    let directory = std::fs::File::open(sandbox.store().join("containers").join(id.trim())).unwrap();
    directory.lock_shared().unwrap();
    let mut removal = command(&sandbox, "rm slow").stdout(Stdio::null()).spawn().unwrap();
    let waiter = format!(" {} ", removal.id());
    eventually("the wait", || {
        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        locks.lines().any(|line| line.contains("-> FLOCK") && line.contains(&waiter))
    });
    assert_eq!(sh(&sandbox, "--rm -v /data base", "echo free"), "free\n");
    directory.unlock().unwrap();
    assert!(removal.wait().unwrap().success());
    assert_eq!(stdout(&sandbox, "ps -aq"), "");
}
