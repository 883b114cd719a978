//! Builds and containers of an ordinary user who has set nothing up.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use overply_testkit::{HttpReply, HttpServer, Need, Unpacked, require};

use super::account::{Account, Host, USUAL};

const ARCHIVED: &str = "-o type=oci,dest=app.tar -o type=image";
const SEVERAL_OWNERS: &str = "FROM base
COPY --chown=app:staff src /src
RUN mkdir /app && mv /src /app/ && chown -R other /app/src/deep && chmod 700 /app/src/deep && rm -r /var
USER app
RUN echo two >>/app/src/file
";

fn builds_with_several_owners(host: Host) -> Option<(Account, String)> {
    let account = Account::ordinary(host).filter(|_| require(&[Need::Umoci]))?.with_base();
    account.sandbox.write("src/file", "one\n");
    account.sandbox.write("src/deep/file", "");
    let built = account.build(SEVERAL_OWNERS, ARCHIVED).succeeds();
    let image = Unpacked::new(&account.sandbox.path("home/app.tar"));
    let show =
        "stat -c %u:%g app app/src/file app/src/deep/file; cat app/src/file; test ! -e src -a ! -e var";
    let expected = "0:0\n1000:50\n1001:50\none\ntwo\n";
    assert_eq!(account.sandbox.shell(&format!("cd {}; {show}", image.rootfs().display())), expected);
    assert_eq!(
        account.run(&format!("overply run --rm -u 0 app sh -ec '{show}'")).succeeds().stdout,
        expected
    );
    Some((account, built.stderr))
}

#[track_caller]
fn assert_doctor_says(account: &Account, phrases: &[&str]) {
    let report = account.output("overply doctor");
    assert!(phrases.iter().all(|phrase| report.contains(phrase)), "{report}");
}

#[test]
fn subordinate_ids_give_every_owner_on_fuse() {
    let Some((account, log)) = builds_with_several_owners(USUAL) else { return };
    assert!(!log.contains("hint:"), "{log}");
    assert_doctor_says(&account, &["own union filesystem", "only to the host's root", "65537 users"]);
    assert!(account.output("overply run --rm app grep ' / ' /proc/mounts").contains("fuse.overply"));
    account.output("overply run --name kept app sh -c 'echo three >>/app/src/file'");
    assert!(account.output("overply diff kept").contains("/app/src/file"));
    // Nothing in it belongs to a subordinate id, or is closed to its owner.
    account.output("rm -r .local/share/overply");
}

#[test]
fn without_the_device_classic_takes_over_and_says_why() {
    let Some((account, log)) = builds_with_several_owners(Host { fuse: false, ..USUAL }) else { return };
    assert!(log.contains("classic") && log.contains("/dev/fuse"), "{log}");
    assert_doctor_says(&account, &["as Docker mounts it", "not fuse: cannot open /dev/fuse"]);
    assert!(account.output("overply run --rm app grep ' / ' /proc/mounts").contains("overlay"));
    account.run("overply --engine fuse run --rm app true").fails_with(&["fuse engine", "/dev/fuse"]);
}

#[test]
fn a_single_id_keeps_owners_and_states_its_limits() {
    let Some(account) = Account::ordinary(Host { subordinate_ids: false, ..USUAL }) else { return };
    let account = account.with_base();
    account.sandbox.write("file", "one\n");
    let dockerfile = "FROM base\nCOPY --chown=7:8 file /\nRUN echo two >>/file && mv /file /moved";
    let log = account.build(dockerfile, ARCHIVED).succeeds().stderr;
    assert!(log.contains("single id") && log.contains("/etc/subuid"), "{log}");
    assert_doctor_says(&account, &["own union filesystem", "single id", "/etc/subuid"]);
    let image = Unpacked::new(&account.sandbox.path("home/app.tar"));
    assert_eq!(account.sandbox.shell(&format!("stat -c %u:%g {}/moved", image.rootfs().display())), "7:8\n");
    assert_eq!(account.output("overply run --rm app cat /moved"), "one\ntwo");
    account.build("FROM base\nUSER app\nRUN true", "").fails_with(&["1000", "single id"]);
    account.build("FROM base\nRUN chown 5 /tmp", "").fails_with(&["single id"]);
}

#[test]
fn without_user_namespaces_only_running_is_refused() {
    let Some(mut account) = Account::ordinary(USUAL) else { return };
    // The kernel gives no further namespace to a user whom theirs does not map.
    account.then("unshare --user");
    let account = account.with_base();
    account.build("FROM base\nCOPY --chown=7 Dockerfile /", ARCHIVED).succeeds();
    let refusal = ["does not give ordinary users a user namespace", "user.max_user_namespaces"];
    account.build("FROM base\nRUN true", "").fails_with(&refusal);
    account.run("overply run --rm base true").fails_with(&refusal);

    assert!(!account.run("overply doctor").stdout.contains("--apparmor-profile"));
    // A stand-in for Ubuntu's setting, in this test's own mount namespace.
    account.sandbox.shell(
        "mkdir ../host/kernel; cd ../host/kernel; echo 1 >apparmor_restrict_unprivileged_userns
         mkdir random; cat /proc/sys/kernel/random/boot_id >random/boot_id; mount --bind . /proc/sys/kernel",
    );
    let report = account.run("overply doctor").stdout;
    assert!(report.contains("/host/overply' | sudo tee /etc/apparmor.d/overply"), "{report}");
    assert!(account.output("overply doctor --apparmor-profile '/my [bin]'").contains(r#" "/my \[bin\]" "#));
}

/// Calls `disturb` in the middle of a step, checks that the step is not kept, and gives the rest of the log.
fn disturbed_build(account: &Account, disturb: impl FnOnce(&mut Child)) -> String {
    let dockerfile = "FROM base
RUN --mount=type=secret,id=pause echo half >/file; echo begun$((1+1)); \\
    while test -s /run/secrets/pause && touch /file; do sleep 0.05; done; echo whole >>/file";
    account.sandbox.write("Dockerfile", dockerfile);
    let flags = "--progress plain --secret id=pause,src=pause";
    let script = format!("echo yes >pause; exec overply build -t app {flags} ../context");
    let mut build = account.command(&script).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(build.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("begun2")));
    disturb(&mut build);
    let rest: Vec<String> = log.map(Result::unwrap).collect();
    assert!(!build.wait().unwrap().success());
    assert!(!account.output(": >pause; overply images").contains("app"));
    account.build(dockerfile, flags).succeeds();
    assert_eq!(account.output("overply run --rm app cat /file"), "half\nwhole");
    rest.join("\n")
}

#[test]
fn a_killed_filesystem_seals_nothing() {
    let Some(account) = Account::ordinary(USUAL).map(Account::with_base) else { return };
    disturbed_build(&account, |build| build.kill().unwrap());
}

#[test]
fn a_cut_connection_fails_the_step_and_says_so() {
    let Some(account) = Account::ordinary(USUAL).map(Account::with_base) else { return };
    let log = disturbed_build(&account, |build| {
        let id = build.id();
        // A forced unmount cuts the connection, whether or not the mount is busy.
        account.sandbox.shell(&format!(
            "root=$(grep -o '[^ ]*/root fuse.overply' /proc/{id}/mounts | grep -F $(dirname $PWD) | cut -d' ' -f1)
             nsenter -m -t {id} umount -cif $root || true"
        ));
    });
    assert!(log.contains("the filesystem of this step"), "{log}");
}

#[test]
fn commit_pauses_the_processes_of_every_user() {
    let Some(account) = Account::ordinary(USUAL).map(Account::with_base) else { return };
    let script = "overply run --name busy -u app base sh -c 'cd /tmp; echo >a; echo >b; echo ready
            while :; do echo >>a; echo >>b; done' | {
            read -r _; overply commit busy moment >/dev/null || :; overply rm -f busy >/dev/null; }
        overply run --rm moment sh -c 'echo $(($(stat -c %s /tmp/a) - $(stat -c %s /tmp/b)))'";
    assert!(matches!(&*account.output(script), "0" | "1"));
}

#[test]
fn ssh_and_credential_helpers_run_as_the_user() {
    if !require(&[Need::Program("git")]) {
        return;
    }
    let registry = HttpServer::start(|_| HttpReply::new(401, "").header("WWW-Authenticate", "Basic"));
    for host in [USUAL, Host { subordinate_ids: false, ..USUAL }] {
        let Some(account) = Account::ordinary(host) else { return };
        account.output(&format!(
            r#"mkdir bin .docker repository; echo '{{"credsStore": "test"}}' >.docker/config.json
               cd repository; printf 'FROM scratch\nCOPY . /\n' >Dockerfile; git init -q; git add .
               git -c user.name=test -c user.email=test@example.invalid commit -qm One; cd ..
               printf '#!/bin/sh\nid -un >~/ssh-user; exec git upload-pack ~/repository' >bin/ssh
               printf '#!/bin/sh\nid -un >~/helper-user; echo {{}}' >bin/docker-credential-test
               chmod +x bin/*; PATH=$HOME/bin:$PATH
               overply build -o out ssh://git.test/repository; test -f out/Dockerfile
               overply pull {}/app || true"#,
            registry.address()
        ));
        assert_eq!(account.output("cat ssh-user helper-user"), "tester\ntester");
    }
}
