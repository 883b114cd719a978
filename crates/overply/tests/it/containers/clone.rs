//! `clone`, and volumes that share the image's blocks.

use super::*;
use crate::sandbox::ENGINES;

const SEED: &str =
    "mkdir -p /data /old/sub /replaced/sub; echo seed | tee /data/seed /old/sub/file /gone /owned >/dev/null";
const LIST: &str = "cd /; find data new replaced owned* gone sparse 2>/dev/null | sort | xargs stat -c '%N %a %u %h %F'; cat new/sub/file owned data/*";

#[test]
fn a_clone_has_all_that_its_source_wrote_and_goes_its_own_way() {
    for (engine, pool) in ENGINES.map(|engine| (engine, "auto")).into_iter().chain([("overlay", "off")]) {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine).with_env("OVERPLY_POOL", pool);
        let Some(services) = Services::new(sandbox) else { return };
        bake(&services, "app", SEED, &["VOLUME /data"]);
        services.detach("--network none --name one app", IDLE);
        services.exec(
            "one",
            "mv /old /new; rm -r /gone /replaced; mkdir /replaced; chown app /owned; ln /owned /owned2; mkfifo /new/pipe
             echo more >>/data/seed; ln -s seed /data/soft; chmod 2750 /data; truncate -s 1G /sparse",
        );
        let expected = services.exec("one", LIST);
        for (name, next) in [("of-running", "kill one"), ("of-stopped", "rm -v one")] {
            let cloned = overply(&services, &format!("clone one {name}")).succeeds();
            assert_eq!(
                cloned.stderr.contains("copied"),
                pool == "off" && !overply_pool::has_reflink(&services.store())
            );
            assert_eq!(
                services.inspect(name, "{{.Id}} {{.State.Status}}"),
                format!("{} created", cloned.stdout.trim())
            );
            stdout(&services, next);
        }
        stdout(&services, "start of-running of-stopped");
        for name in ["of-running", "of-stopped"] {
            assert_eq!(services.exec(name, LIST), expected, "{engine} {name}");
            services.exec(name, "echo own | tee -a /owned >>/data/seed");
        }
        stdout(&services, "rm -fv of-running of-stopped");
        assert_eq!(services.shell("ls -A ../store/volumes"), "");
    }
}

#[test]
fn seeded_volumes_and_clones_take_no_room_in_the_pool() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    let seed = "mkdir /data; cd /data; head -c 20m /dev/urandom >big; for n in $(seq 160); do head -c 64k /dev/urandom >$n; done";
    bake(&services, "app", seed, &["VOLUME /data"]);
    let pool_bytes = || json(&services, "df --json")["pool_bytes"].as_u64();
    services.detach(
        "--network none --name one app",
        &format!("test -e /own || head -c 10m /dev/urandom >/own; sync; {IDLE}"),
    );
    let Some(before) = pool_bytes() else {
        assert!(overply_pool::has_reflink(&services.store()));
        return;
    };
    stdout(&services, "create --name two app");
    stdout(&services, "clone one three");
    assert!(pool_bytes().unwrap() < before + (6 << 20));
    stdout(&services, "start three");
    assert_eq!(
        services.exec("three", "cat /own /data/* | md5sum"),
        services.exec("one", "cat /own /data/* | md5sum")
    );

    // No container keeps the pool mounted now.
    stdout(&services, "rm -f one two three");
    assert_eq!(json(&services, "volume ls --json")[0]["disk_bytes"].as_u64().unwrap() >> 20, 30);
    stdout(&services, "rmi app");
    stdout(&services, "prune -f --volumes");
    assert!(pool_bytes().unwrap() < before - (30 << 20));
}
