//! `diff` and `commit`.

use overply_testkit::Unpacked;

use super::*;
use crate::sandbox::ENGINES;

const FILES: &str = "mkdir -p /d/tree; cd /d; echo leaf >tree/leaf; echo x >doomed
    head -c 8m /dev/urandom | tee appended >chmodded";
const EDITS: &str = "cd /d; echo new >new; rm doomed; mv tree moved; chmod 600 chmodded; echo >>appended";
const MIB: u64 = 1 << 20;

#[test]
fn diff_says_why_and_what_it_costs() {
    for engine in ["overlay", "fuse"] {
        let Some(sandbox) = loaded(Sandbox::new().with_env("OVERPLY_ENGINE", engine)) else { return };
        bake(&sandbox, "app", FILES, &[]);
        sh(&sandbox, "--name edited -v /mounted/here app", EDITS);
        let differences = json(&sandbox, "diff --json edited");
        let files =
            differences.as_array().unwrap().iter().filter(|it| it["path"] != "/d" && it["path"] != "/d/tree");
        let summary: Vec<String> = files
            .map(|it| format!("{} {} {} {}", it["path"], it["change"], it["from"], it["bytes"]))
            .collect();
        let expected = [
            r#""/d/appended" "copied_up" null 8388609"#,
            r#""/d/chmodded" "metadata_only" null 8388608"#,
            r#""/d/doomed" "deleted" null 2"#,
            r#""/d/moved" "moved" "/d/tree" 5"#,
            r#""/d/new" "added" null 4"#,
        ];
        assert_eq!(summary, expected, "{engine}");
        let on_disk: u64 =
            differences.as_array().unwrap().iter().map(|it| it["disk_bytes"].as_u64().unwrap()).sum();
        assert!((1..MIB).contains(&on_disk), "{engine}: {differences}");
        assert!(stdout(&sandbox, "diff edited").contains("/d/moved/ (from /d/tree)"));
    }
}

#[test]
fn without_reflink_diff_shows_the_whole_copy() {
    let Some(sandbox) = loaded(Sandbox::new().with_env("OVERPLY_POOL", "off")) else { return };
    bake(&sandbox, "app", FILES, &[]);
    sh(&sandbox, "--name edited app", "echo >>/d/appended");
    let copied = json(&sandbox, "df --json")["containers"]["bytes"].as_u64().unwrap() > 8 * MIB;
    assert_eq!(copied, !overply_pool::has_reflink(&sandbox.context()));
    assert!(!sandbox.store().join("pool.xfs").exists());
}

#[test]
fn a_run_that_writes_nothing_differs_in_nothing() {
    let Some(sandbox) = loaded(Sandbox::new()) else { return };
    stdout(&sandbox, "run --name done --tmpfs /a/b base true");
    let _running = Background::start(&mut script(&sandbox, "--name live --tmpfs /a/b base", IDLE));
    for name in ["done", "live"] {
        assert_eq!(stdout(&sandbox, &format!("diff --json {name}")), "[]\n", "{name}");
    }
}

#[test]
fn a_commit_is_an_image_that_other_tools_read() {
    for engine in ENGINES {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine);
        let Some(sandbox) = loaded(sandbox).filter(|_| require(&[Need::Umoci])) else { return };
        bake(&sandbox, "app", FILES, &[]);
        let list = "cd /d; find . -type f | sort | xargs stat -c '%n %a %s'; cat appended chmodded moved/leaf | md5sum";
        let expected = sh(&sandbox, "--name edited -e A=1 app", &format!("{EDITS}; {list}"));
        let id = stdout(&sandbox, "commit -a me -m why edited");
        stdout(&sandbox, &format!("tag {} app:2", id.trim()));
        stdout(&sandbox, "rm edited");
        assert_eq!(sh(&sandbox, "--rm app:2", list), expected, "{engine}");
        let image = &json(&sandbox, "inspect app:2")[0];
        assert_eq!([&image["Author"], &image["Comment"], &image["Config"]["Env"][1]], ["me", "why", "A=1"]);

        stdout(&sandbox, "save -o ../saved.tar app:2");
        let unpacked = Unpacked::new(&sandbox.path("saved.tar"));
        let outside = list.replace("cd /d", &format!("cd {}/d", unpacked.rootfs().display()));
        assert_eq!(sandbox.shell(&outside), expected, "{engine}");
        assert!(!unpacked.rootfs().join("etc/hosts").exists());
    }
}
