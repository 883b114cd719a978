//! Real databases whose data is in the image. The programs are the host's, mounted read-only.

use super::*;

struct Database<'a> {
    /// Defines the shell function `sql`, and starts the server if there is one.
    open: &'a str,
    create: &'a str,
    close: &'a str,
    /// Fails if the files are damaged.
    check: &'a str,
}

fn host_programs() -> String {
    let programs = ["/usr", "/lib", "/lib64"].into_iter().filter(|path| std::path::Path::new(path).exists());
    programs.map(|path| format!("-v {path}:{path}:ro ")).collect::<String>() + "--network none -u app -w /tmp"
}

/// The directory of its programs.
fn postgresql() -> Option<String> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin")).find(|bin| bin.join("initdb").exists());
    overply_testkit::require_that(programs.is_some(), "PostgreSQL")
        .then(|| programs.unwrap().display().to_string())
}

/// Bakes 1,000 rows into an image and commits 20 more in a container, which is then killed.
///
/// A copy of the store from before the kill holds only what the pool has written to its file, as
/// a disk does after a power cut. Both stores must have every row.
fn survives(Database { open, create, close, check }: Database) {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let flags = host_programs();
    let rows =
        "with recursive s(n) as (select 1 union all select n + 1 from s where n < 1000) select n from s";
    let fill = format!(
        "{create}\n{open}\nsql 'create table t (n integer primary key); insert into t {rows}'\n{close}"
    );
    sh(&sandbox, &format!("{flags} --name seed base"), &fill);
    stdout(&sandbox, "commit seed seeded");

    let work = format!(
        "{open}
        if [ $(sql 'select count(*) from t') != 1000 ]; then sql 'select count(*), max(n) from t'; {check}; exit; fi
        for n in $(seq 1001 1020); do echo \"insert into t values ($n);\"; done >/dev/shm/inserts
        sql '' </dev/shm/inserts; kill -STOP -1 2>/dev/null || :; {IDLE}"
    );
    let running = Background::start(&mut script(&sandbox, &format!("{flags} --name db seeded"), &work));
    sandbox.shell("cp -a ../store ../after-power-cut");
    drop(running);
    for store in ["../store", "../after-power-cut"] {
        assert_eq!(stdout(&sandbox, &format!("--store {store} start -a db")), "1020|1020\n", "{store}");
    }
}

#[test]
fn sqlite_keeps_what_it_committed() {
    if require(&[Need::Program("sqlite3")]) {
        survives(Database {
            open: r#"sql() { sqlite3 -bail -cmd 'pragma synchronous = extra' data.db ${1:+"$1"}; }"#,
            create: "",
            close: "",
            check: "[ $(sql 'pragma integrity_check') = ok ]",
        });
    }
}

#[test]
fn postgresql_keeps_what_it_committed() {
    let Some(programs) = postgresql() else { return };
    let settings = format!("export PATH={programs}:$PATH PGDATA=/tmp/data PGHOST=/dev/shm");
    survives(Database {
        open: &format!(
            r#"{settings}; sql() {{ psql -qAt -v ON_ERROR_STOP=1 postgres ${{1:+-c "$1"}}; }}
            rm -f data/postmaster.pid; pg_ctl -s -l /dev/shm/log -o "-k /dev/shm -h ''" start"#
        ),
        create: &format!(
            "{settings}; initdb --no-sync --locale=C --wal-segsize=1 --data-checksums >/dev/null 2>&1"
        ),
        close: "pg_ctl -s stop",
        check: "pg_ctl -s stop; pg_checksums >/dev/null",
    });
}

/// Each round kills the server's container and then its monitor, while rows are being committed and one more
/// transaction is open. The tables are in the layer, and the log is in an anonymous volume.
#[test]
fn postgresql_loses_no_committed_row_to_a_kill() {
    let rounds = std::env::var("OVERPLY_TEST_KILL_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    let Some((programs, services)) = postgresql().zip(Services::new(Sandbox::new())) else { return };
    let flags = format!("{} -e PATH={programs}:/bin -e PGDATA=/tmp/data -e PGHOST=/dev/shm", host_programs());
    let create = "initdb --no-sync --locale=C --wal-segsize=1 --data-checksums -X /tmp/wal >/dev/null
        echo 'create table t (n integer primary key)' | postgres --single postgres >/dev/null";
    sh(&services, &format!("{flags} --name seed base"), create);
    services
        .run(&["commit", "-c", "VOLUME /tmp/wal", "-c", "STOPSIGNAL SIGINT", "seed", "seeded"])
        .succeeds();
    let health = "--health-cmd pg_isready --health-interval 50ms";
    stdout(&services, &format!("create {flags} {health} --name db seeded postgres -k /dev/shm"));
    let start = || {
        stdout(&services, "start db");
        eventually("the server's health", || services.inspect("db", "{{.State.Health.Status}}") == "healthy");
    };
    let psql = |statements: &[&str]| {
        let mut psql = command(&services, "exec db psql -qAt postgres");
        psql.args(statements.iter().flat_map(|statement| ["-c", statement])).stderr(Stdio::null());
        psql
    };

    start();
    let mut rows = 0;
    for victim in [0, 3].into_iter().cycle().take(2 * rounds) {
        let _open = Background::start(&mut psql(&[
            "begin",
            "insert into t values (-1)",
            "select 'ready'",
            "select pg_sleep(300)",
        ]));
        let inserts = format!(
            "select 'ready';\nselect format('insert into t values (%s) returning n', n) from generate_series({rows} + 1, {rows} + 20000) n \\gexec"
        );
        let mut writer = command(&services, "exec -i db psql -qAt postgres");
        let input = std::fs::File::open(services.write("inserts", inserts)).unwrap();
        let mut writer = Background::start(writer.stdin(input).stderr(Stdio::null()));
        let first = writer.line();
        rustix::process::kill_process(services.processes("db")[victim], Signal::KILL).unwrap();
        let reported = std::iter::once(first).chain(std::iter::repeat_with(|| writer.line()));
        let committed: u64 = reported.map_while(|line| line.parse().ok()).last().unwrap();
        assert_eq!(stdout(&services, "wait db"), "137\n");

        start();
        let found = Outcome::of(&mut psql(&["select count(*), min(n), max(n) from t"])).succeeds().stdout;
        rows = found.split('|').next().unwrap().parse().unwrap();
        assert!(
            rows >= committed && found == format!("{rows}|1|{rows}\n"),
            "{committed} were committed: {found}"
        );
    }
    stdout(&services, "stop db");
    assert_eq!(stdout(&services, "wait db"), "0\n");
}
