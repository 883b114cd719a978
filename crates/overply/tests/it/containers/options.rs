//! The flags of `run`.

use std::fs::File;

use overply_testkit::Registry;

use super::*;

#[test]
fn the_commands_streams_and_exit_code_are_ours() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let outcome = Outcome::of(&mut script(&sandbox, "--rm base", "echo out; echo err >&2; exit 42"));
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (Some(42), "out\n", "err\n"));

    let input = sandbox.write("input", "line\n".repeat(100_000));
    let count = |flags| {
        let mut command = command(&sandbox, &format!("run --rm {flags} base wc -l"));
        Outcome::of(command.stdin(File::open(&input).unwrap())).succeeds().stdout
    };
    assert_eq!((&*count("-i"), &*count("")), ("100000\n", "0\n"));
    assert_eq!(stdout(&sandbox, "run --rm base echo --help --store x -v"), "--help --store x -v\n");
}

#[test]
fn flags_override_the_images_settings() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let changes = ["ENV A=image B=image GONE=image", "WORKDIR /home", "USER app"];
    bake(&sandbox, "app", ":", &changes);
    let show = r#"echo "$A $B $C ${GONE-unset} $PWD $(id -u):$(id -g) $HOME""#;
    assert_eq!(sh(&sandbox, "--rm app", show), "image image  image /home 1000:1000 /home/app\n");

    sandbox.write("vars", "\u{feff}# note\r\nA=file\r\nB=\"a b\"\r\n");
    let flags = "--rm -e A=flag --env-file vars -e C -e GONE -w /new/dir -u other:0 app";
    let outcome = Outcome::of(script(&sandbox, flags, show).env("C", "ours")).succeeds();
    assert_eq!(outcome.stdout, "flag \"a b\" ours unset /new/dir 1001:0 /home/other\n");
    assert_eq!(
        sh(&sandbox, "--rm --hostname first --rm -h box base", "hostname; cat /etc/hostname"),
        "box\nbox\n"
    );
}

#[test]
fn entry_point_and_command_combine_as_in_docker() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    bake(&sandbox, "app", ":", &[r#"ENTRYPOINT ["echo", "entry"]"#, r#"CMD ["default"]"#]);
    assert_eq!(stdout(&sandbox, "run --rm app"), "entry default\n");
    assert_eq!(stdout(&sandbox, "run --rm app given"), "entry given\n");
    assert_eq!(stdout(&sandbox, "run --rm --entrypoint echo app"), "\n");
    assert_eq!(stdout(&sandbox, "run --rm --entrypoint= app echo alone"), "alone\n");
}

#[test]
fn read_only_leaves_only_mounts_writable() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let text = "touch /run/a /data/a /dev/shm/a; touch /tmp/a 2>&1 || :; stat -fc %T /run";
    let printed = sh(&sandbox, "--rm --read-only --tmpfs /run:size=1m -v /data base", text);
    assert_eq!(printed, "touch: /tmp/a: Read-only file system\ntmpfs\n");
}

#[test]
fn the_network_may_be_the_hosts_or_only_a_loopback() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let ours = std::fs::read_link("/proc/self/ns/net").unwrap();
    assert_eq!(
        stdout(&sandbox, "run --rm --network host base readlink /proc/self/ns/net").trim(),
        ours.to_str().unwrap()
    );
    let text = "readlink /proc/self/ns/net; ip -o link show up | cut -d' ' -f2";
    let printed = sh(&sandbox, "--rm --network NONE base", text);
    assert!(!printed.contains(ours.to_str().unwrap()) && printed.ends_with("]\nlo:\n"), "{printed}");
}

#[test]
fn a_missing_image_is_pulled() {
    let Some(source) = loaded(Sandbox::new()).filter(|_| require(&[Need::Registry])) else { return };
    let registry = Registry::start();
    let name = format!("{}/app:1", registry.address());
    stdout(&source, &format!("tag base {name}"));
    stdout(&source, &format!("push {name}"));

    let sandbox = Sandbox::new();
    overply(&sandbox, &format!("run --rm --pull never {name} true")).fails_with(&[&name]);
    assert_eq!(stdout(&sandbox, &format!("run --rm {name} echo pulled")), "pulled\n");
    assert_eq!(stdout(&sandbox, &format!("run --rm --pull never {name} echo kept")), "kept\n");

    bake(&source, &name, "echo newer >/note", &[]);
    stdout(&source, &format!("push {name}"));
    assert_eq!(overply(&sandbox, &format!("run --rm {name} cat /note")).code, Some(1));
    assert_eq!(stdout(&sandbox, &format!("run --rm --pull always {name} cat /note")), "newer\n");

    let unknown = format!("{}/unknown", registry.address());
    assert_eq!(overply(&sandbox, &format!("run {unknown}")).fails_with(&[&unknown]).code, Some(125));
}

#[test]
fn carriage_returns_end_the_lines_of_an_env_file_or_are_refused() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    sandbox.write("vars", "# note\rA=0\rB=2\rA=1\r");
    assert_eq!(sh(&sandbox, "--rm --env-file vars base", "echo $A/$B"), "1/2\n");
    sandbox.write("vars", "A=1\n# note\rB=2\n");
    overply(&sandbox, "run --rm --env-file vars base true").fails_with(&["vars:2", "carriage return"]);
}

#[test]
fn mtab_is_there_while_it_runs_and_is_no_change() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    assert_eq!(sh(&sandbox, "--name done base", "readlink /etc/mtab"), "/proc/mounts\n");
    let _running = Background::start(&mut script(&sandbox, "--name live base", IDLE));
    for name in ["done", "live"] {
        assert_eq!(json(&sandbox, &format!("diff --json {name}")), Value::Array(Vec::new()));
    }
}
