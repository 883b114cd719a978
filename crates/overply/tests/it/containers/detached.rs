//! Containers in the background: their life cycle, logs, health and listings.

use std::io::Read;

use super::*;
use crate::sandbox::ENGINES;

/// Ends on SIGUSR1 alone.
const SERVICE: &str =
    "trap 'echo goodbye; exit 7' USR1; echo x >>/runs; echo oops >&2; echo ready; sleep 300 & wait";

#[test]
fn a_service_stops_on_its_images_signal_and_starts_again() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    bake(&services, "app", "true", &["STOPSIGNAL SIGUSR1"]);
    let id = services.detach("--network none --name one app", SERVICE);
    assert_eq!(services.inspect("one", "{{.Id}} {{.State.Status}}"), format!("{id} running"));
    assert_eq!(stdout(&services, "start one"), "one\n");
    let waiting = command(&services, "wait one").stdout(Stdio::piped()).spawn().unwrap();
    let mut following = Background::start(command(&services, "logs -f one").stderr(Stdio::null()));

    assert_eq!(stdout(&services, "stop one"), "one\n");
    assert_eq!(Outcome::from(waiting.wait_with_output().unwrap()).stdout, "7\n");
    assert_eq!((&*following.line(), following.exit_code()), ("goodbye", Some(0)));
    assert_eq!(services.inspect("one", "{{.State.Status}} {{.State.ExitCode}} {{.State.Pid}}"), "exited 7 0");
    assert_eq!(stdout(&services, "stop one"), "one\n");
    for words in ["kill one", "exec one true"] {
        assert_eq!(overply(&services, words).fails_with(&["not running"]).code, Some(1));
    }

    let await_run =
        |run| eventually("the start", || stdout(&services, "logs one").matches("ready").count() == run);
    stdout(&services, "restart one");
    await_run(2);
    stdout(&services, "stop -s TERM -t 0 one");
    assert_eq!(stdout(&services, "wait one"), "137\n");
    stdout(&services, "start one");
    await_run(3);
    assert_eq!(services.exec("one", "wc -l </runs"), "3\n");
    stdout(&services, "kill -s usr1 one");
    assert_eq!(stdout(&services, "wait one"), "7\n");
    assert_eq!(overply(&services, "logs one").stderr, "oops\n".repeat(3));
}

#[test]
fn after_any_kill_the_listing_is_true_and_the_data_is_there() {
    for engine in ENGINES {
        let Some(services) = Services::new(Sandbox::new().with_env("OVERPLY_ENGINE", engine)) else { return };
        services.detach("--network none --name one -v /data base", IDLE);
        for victim in 0..4 {
            services.exec("one", "echo x | tee -a /data/runs >>/runs; sync /runs");
            let processes = services.processes("one");
            rustix::process::kill_process(processes[victim], Signal::KILL).unwrap();
            assert_eq!(stdout(&services, "wait one"), "137\n", "{engine} {victim}");
            assert_eq!(stdout(&services, "ps -q"), "");
            stdout(&services, "start one");
        }
        assert_eq!(services.exec("one", "cat /runs /data/runs | wc -l"), "8\n", "{engine}");
    }
}

#[test]
fn rm_outlasts_a_restart_and_init_passes_signals_on() {
    for engine in ["overlay", "fuse"] {
        let Some(services) = Services::new(Sandbox::new().with_env("OVERPLY_ENGINE", engine)) else { return };
        services.detach("--network none --rm --init --name one -v /data base", IDLE);
        services.exec("one", "echo kept >/note; (true &)");
        eventually("the orphan's end", || !services.exec("one", "ps -o stat").contains('Z'));
        stdout(&services, "restart -t -1 one");
        assert_eq!(services.exec("one", "cat /note; readlink /proc/1/exe || echo hidden"), "kept\nhidden\n");
        // A monitor that is asked to end stops its container.
        rustix::process::kill_process(services.processes("one")[3], Signal::TERM).unwrap();
        eventually("the removal", || stdout(&services, "ps -aq").is_empty());
        assert_eq!(stdout(&services, "volume ls -q"), "");
    }
}

#[test]
fn a_detached_shell_waits_for_input_and_holds_none_of_our_pipes() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    for flags in ["-di", "-dit"] {
        let mut shell = Command::new("sh");
        shell.envs(services.command().get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.args([
            "-c",
            &format!("$0 run --network none {flags} base 9>&1"),
            env!("CARGO_BIN_EXE_overply"),
        ]);
        let (mut child, mut id) = (shell.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        child.stdout.take().unwrap().read_to_string(&mut id).unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(services.exec(&id, "sleep 0.2; cat /proc/1/comm"), "sh\n");
    }
}

#[test]
fn a_log_is_bounded_and_can_be_cut() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    let id = sh(
        &services,
        "-d --network none --log-opt max-size=10k --log-opt max-file=2 base",
        "seq 100000; printf end",
    );
    assert_eq!(stdout(&services, &format!("wait {id}")), "0\n");
    let logs = |flags: &str| stdout(&services, &format!("logs {flags} {id}"));
    assert!((5_000..20_000).contains(&logs("").len()));
    assert_eq!(
        [logs("--tail 3"), logs("-n 0 -f"), logs("--since 2999-01-01"), logs("--until 1h")],
        ["99999\n100000\nend", "", "", ""]
    );
    assert_eq!(logs("--since 1h --tail all"), logs(""));
    let stamped = logs("-t -n 1");
    assert_eq!(logs(&format!("-n 1 --since {}", stamped.strip_suffix(" end").unwrap())), "end");

    // A crash may leave half a chunk. A run in the foreground is logged too.
    sh(&services, "--network none --name job base", "echo run");
    services.shell(&format!(
        "printf '\\001half' >>../store/containers/{}/log",
        services.inspect("job", "{{.Id}}")
    ));
    stdout(&services, "start -a job");
    assert_eq!(stdout(&services, "logs job"), "run\nrun\n");
}

#[test]
fn health_follows_the_check() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    bake(
        &services,
        "app",
        "true",
        &["HEALTHCHECK --interval=20ms --retries=2 --start-period=1h CMD . /check"],
    );
    services.detach("--network none --name one app", IDLE);
    services.detach("--network none --name off --no-healthcheck app", IDLE);
    let becomes = |name: &str, template: &str, wanted: &str| {
        eventually(wanted, || services.inspect(name, template).contains(wanted))
    };
    becomes("one", "{{len .State.Health.Log}} {{.State.Health.Status}}", "5 starting");
    services.exec("one", "echo echo fine >/check");
    becomes("one", "{{.State.Health.Status}} {{range .State.Health.Log}}{{.Output}}{{end}}", "healthy fine");
    assert!(stdout(&services, "ps").contains("(healthy)"));
    assert_eq!(stdout(&services, "ps -f health=none --format {{.Names}}"), "off\n");
    services.exec("one", "echo exit 1 >/check");
    becomes("one", "{{.State.Health.Status}}", "unhealthy");

    let flags = "run -d --network none --name slow --health-interval 20ms --health-timeout 50ms --health-cmd";
    Outcome::of(command(&services, flags).args(["sleep 299; true", "base", "sleep", "300"])).succeeds();
    becomes("slow", "{{json .State.Health}}", "unhealthy");
    becomes("slow", "{{json .State.Health}}", "exceeded timeout");
    eventually("the end of the checks", || {
        services.exec("slow", "ps -o args").matches("sleep 299").count() < 3
    });
}

#[test]
fn listings_take_filters_and_templates() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    bake(&services, "app", "true", &["LABEL tier=db"]);
    services.write("file", "host\n");
    let mounts = "--mount type=bind,src=./file,dst=/file,ro --mount src=data,target=/data --mount type=tmpfs,dst=/t,tmpfs-size=1m";
    services.detach(&format!("--network none --name db-1 -l owner=me --shm-size 2m {mounts} app"), IDLE);
    assert_eq!(
        services.exec(
            "db-1",
            "cat /file; test ! -w /file || ! touch /file; df -k /t /dev/shm | awk 'NR > 1 {print $2}'"
        ),
        "host\n1024\n2048\n"
    );
    stdout(&services, "create --name db-2 app");
    overply(&services, "run --network none --name job base false");
    for (filters, expected) in [
        ("-f name=db", "db-1"),
        ("-af name=^/db-2$ -f name=job", "db-2 job"),
        ("-af label=tier=db -f label=owner", "db-1"),
        ("-f status=created", "db-2"),
        ("-af exited=1", "job"),
        ("-af ancestor=base", "job"),
        ("-af volume=data", "db-1"),
    ] {
        let names = stdout(&services, &format!("ps {filters} --format {{{{.Names}}}}"));
        let mut names: Vec<&str> = names.lines().collect();
        names.sort_unstable();
        assert_eq!(names.join(" "), expected, "{filters}");
    }
    stdout(&services, "restart -t 0 db-1");
    assert_eq!(stdout(&services, "ps -a --format {{.Names}}"), "job\ndb-2\ndb-1\n");
    let table =
        services.run(&["ps", "--format", r#"table {{.Names}}\t{{.State}}\t{{.Label "owner"}}"#]).succeeds();
    assert_eq!(table.stdout, "NAMES  STATE    LABEL\ndb-1   running  me\n");
    assert_eq!(json(&services, "ps -f status=created --format json")["Status"], "Created");
    assert_eq!(
        services.inspect("db-1", r#"{{index .Config.Labels "tier"}} {{.HostConfig.ShmSize}}"#),
        "db 2097152"
    );
}
