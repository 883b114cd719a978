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

/// Bakes 1,000 rows into an image and commits 20 more in a container, which is then killed.
///
/// A copy of the store from before the kill holds only what the pool has written to its file, as
/// a disk does after a power cut. Both stores must have every row.
fn survives(Database { open, create, close, check }: Database) {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    let programs = ["/usr", "/lib", "/lib64"].into_iter().filter(|path| std::path::Path::new(path).exists());
    let flags: String = programs.map(|path| format!("-v {path}:{path}:ro ")).collect();
    let flags = flags + "--network none -u app -w /tmp";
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
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin")).find(|bin| bin.join("initdb").exists());
    if !overply_testkit::require_that(programs.is_some(), "PostgreSQL") {
        return;
    }
    let settings =
        format!("export PATH={}:$PATH PGDATA=/tmp/data PGHOST=/dev/shm", programs.unwrap().display());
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
