//! Other people's suites. `OVERPLY_FSX_OPERATIONS` sets the length of each fsx run.

use std::fs;
use std::process::Command;

use overply_testkit::{Need, find_program, require};
use overply_unionfs::Durability;

use crate::stack::Stack;

const PJDFSTEST_SETTINGS: &str = r#"
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.001
allow_remount = false
expected_failures = []
[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"#;

const FSX_SETTINGS: &str = "
flen = 1048576
[weights]
close_open = 1
read = 10
write = 10
mapread = 10
mapwrite = 10
invalidate = 3
truncate = 2
fsync = 0.1
fdatasync = 0.1
posix_fallocate = 1
punch_hole = 2
sendfile = 1
posix_fadvise = 3
copy_file_range = 1
";

/// Runs `program` with `settings` on a fresh mount, and gives what it printed.
fn run(program: &str, settings: &str, durability: Durability, arguments: &[&str]) -> Option<String> {
    let stack = Stack::new().filter(|_| require(&[Need::Program(program)]))?;
    fs::write(stack.home.join("settings.toml"), settings).unwrap();
    let mount = stack.mount(durability);
    let arguments = arguments.iter().map(|argument| argument.replace("ROOT", stack.root.to_str().unwrap()));
    let output =
        Command::new(find_program(program)?).args(arguments).current_dir(&stack.home).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    mount.finish().unwrap();
    Some(text)
}

#[test]
fn pjdfstest_passes() {
    let arguments = ["-c", "settings.toml", "-p", "ROOT", "--secondary-fs", "/dev/shm"];
    let Some(report) = run("pjdfstest", PJDFSTEST_SETTINGS, Durability::Durable, &arguments) else { return };
    println!("{report}");
    let summary = report.lines().find(|line| line.starts_with("Summary:")).unwrap();
    let count = |word: &str| -> u32 {
        let part = summary.split([':', ',']).find_map(|part| part.strip_suffix(word));
        part.unwrap().trim().parse().unwrap()
    };
    assert_eq!(count("failed"), 0, "{summary}");
    assert!(count("passed") >= 384, "tests were skipped: {summary}");
}

#[test]
fn fsx_passes() {
    let operations = std::env::var("OVERPLY_FSX_OPERATIONS").unwrap_or_else(|_| "1500".to_owned());
    for (seed, durability) in [("1", Durability::Volatile), ("2", Durability::Durable)] {
        let arguments = ["-f", "settings.toml", "-P", ".", "-S", seed, "-N", &operations, "ROOT/file"];
        let Some(report) = run("fsx", FSX_SETTINGS, durability, &arguments) else { return };
        assert!(report.contains("A-OK"), "{report}");
    }
}
