//! `overply mount`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use overply_testkit::{Need, require};
use rustix::process::{Pid, Signal, kill_process};

use super::account::{Account, Host, USUAL};

/// `base` on the directory `view`, as the container `edit`.
struct Mounted<'a> {
    account: &'a Account,
    process: Child,
}

impl<'a> Mounted<'a> {
    fn new(account: &'a Account, flags: &str) -> Self {
        let script = format!("mkdir -p view; exec overply mount --name edit {flags} base view");
        let mut process = account.command(&script).stdout(Stdio::piped()).spawn().unwrap();
        let mut id = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut id).unwrap();
        assert_eq!(id.trim().len(), 64);
        Self { account, process }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// The exit code, once the mount is gone too.
    fn end(mut self) -> Option<i32> {
        let code = self.process.wait().unwrap().code();
        let is_gone = (0..3000).any(|_| {
            let is_mounted = self.account.has_mount(&self.account.sandbox.path("home/view"));
            is_mounted.then(|| std::thread::sleep(Duration::from_millis(10))).is_none()
        });
        assert!(is_gone);
        code
    }
}

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn edit_and_commit(account: &Account) {
    let mounted = Mounted::new(account, "");
    account.output("cd view; echo extra >>etc/passwd; mv home people; echo new >file; rm -r var");
    let diff = account.output("overply diff edit");
    for path in ["/etc/passwd", "/people", "/file", "/var"] {
        assert!(diff.contains(path), "{diff}");
    }
    account.output("overply commit edit live; echo later >>view/file");
    mounted.signal(Signal::INT);
    assert_eq!(mounted.end(), Some(0));
    account.output("overply commit edit ended");
    let show = "sh -c 'stat -c %u:%g /file /people; test ! -e /var; tail -n1 /etc/passwd; cat /file' | xargs";
    assert_eq!(account.output(&format!("overply run --rm live {show}")), "0:0 0:0 extra new");
    assert_eq!(account.output(&format!("overply run --rm ended {show}")), "0:0 0:0 extra new later");
}

#[test]
fn root_edits_and_commits() {
    let Some(account) = Account::root() else { return };
    edit_and_commit(&account.with_base());
}

#[test]
fn an_ordinary_user_edits_and_commits() {
    let Some(account) = Account::ordinary(USUAL) else { return };
    edit_and_commit(&account.with_base());
}

#[test]
fn it_ends_when_it_is_unmounted_or_removed() {
    for (account, unmount) in
        [(Account::root as fn() -> _, "umount"), (|| Account::ordinary(USUAL), "fusermount3 -u")]
    {
        let Some(account) = account().map(Account::with_base) else { return };
        for end in [&format!("{unmount} view"), "overply rm -f edit"] {
            let mounted = Mounted::new(&account, "--rm");
            account.output(end);
            assert_eq!(mounted.end(), Some(0));
            assert_eq!(account.output("overply ps -aq"), "");
        }
    }
}

#[test]
fn a_kill_unmounts_and_keeps_what_was_synced() {
    let Some(account) = Account::ordinary(USUAL).map(Account::with_base) else { return };
    let mounted = Mounted::new(&account, "");
    account.output("seq 9999 >view/numbers; sync view/numbers");
    mounted.signal(Signal::KILL);
    assert_eq!(mounted.end(), None);
    assert_eq!(
        account.output("overply commit edit saved >&2; overply run --rm saved tail -n1 /numbers"),
        "9999"
    );
}

#[test]
fn git_gcc_apt_dpkg_and_sqlite_work_on_it() {
    let programs = ["git", "gcc", "apt-get", "dpkg-scanpackages", "sqlite3"].map(Need::Program);
    let Some(account) = Account::root().filter(|_| require(&programs)).map(Account::with_base) else {
        return;
    };
    let first = Mounted::new(&account, "");
    account.output(
        "cd view; mkdir -p p/DEBIAN; echo 'int main() { return 0; }' >p/main.c; gcc -o p/main p/main.c
         printf 'Package: p\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' >p/DEBIAN/control
         mkdir -p repo etc/apt var/lib/dpkg var/lib/apt/lists var/cache/apt/archives var/log/apt
         dpkg-deb -b p repo/p.deb; (cd repo; dpkg-scanpackages . >Packages); : >var/lib/dpkg/status
         echo deb [trusted=yes] file:$PWD/repo ./ >etc/apt/sources.list
         printf 'Dir \"%s\"; APT::Sandbox::User root;' $PWD >apt.conf; export APT_CONFIG=$PWD/apt.conf
         apt-get update; apt-get -o DPkg::Options::=--root=$PWD -o DPkg::Options::=--log=$PWD/log install -y p
         git init -q p; git -C p add .; git -C p -c user.name=n -c user.email=e commit -qm m
         sqlite3 db 'pragma journal_mode=wal; create table t as select value from generate_series(1, 9999)'
         overply commit edit base",
    );
    account.output("overply rm -f edit");
    assert_eq!(first.end(), Some(0));
    let _second = Mounted::new(&account, "");
    let report = account.output(
        "cd view; ./main; dpkg --root . --verify p; git -C p gc -q; git -C p fsck --strict; git -C p status -s
         sqlite3 db 'update t set value = 1 where value % 7; pragma integrity_check; select count(*) from t'",
    );
    assert_eq!(report, "ok\n9999");
}

#[test]
fn refusals_leave_nothing_mounted() {
    let Some(account) = Account::root().map(Account::with_base) else { return };
    account.output("mkdir view");
    account.run("overply mount base missing").fails_with(&["missing", "No such file"]);
    account.run("overply mount base .").fails_with(&["not empty"]);
    account.run("overply --store view/store mount base view").fails_with(&["the store would be inside"]);
    account.run("overply mount ghost view").fails_with(&["ghost"]);
    account.run("overply mount --name 'bad name' base view").fails_with(&["bad name"]);
    assert!(!account.has_mount(&account.sandbox.path("home/view")));
    assert_eq!(account.output("overply ps -aq"), "");
}

#[test]
fn it_needs_the_device() {
    let Some(account) = Account::ordinary(Host { fuse: false, ..USUAL }) else { return };
    account.run("mkdir view; overply mount base view").fails_with(&["/dev/fuse"]);
}
