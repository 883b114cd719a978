//! Docker's longer names for commands, and `--check`.

use super::{sandbox, words};
use crate::sandbox::can_build;

#[test]
fn each_kind_of_prune_removes_only_its_own() {
    if !can_build() {
        return;
    }
    let sandbox = sandbox();
    let run = |line: &str| sandbox.run(&words(line)).succeeds();
    let build = |name: &str| {
        let dockerfile = format!("FROM base\nRUN echo {name} >/name\n");
        sandbox
            .build(&dockerfile, &["--builder", "any", "-t", name, "--progress", "rawjson"])
            .succeeds()
            .stderr
    };
    let is_cached = |name| build(name).contains(r#""cached":true"#);
    let counts = || ["image ls -q", "container ls -aq"].map(|line| run(line).stdout.lines().count());
    assert!(!is_cached("used") && !is_cached("unused"));
    assert_eq!(run("container run --network none used cat /name").stdout, "used\n");

    run("image prune -af");
    assert_eq!(counts(), [1, 1]);
    assert!(is_cached("unused"));
    run("buildx prune -af");
    assert_eq!(counts(), [2, 1]);
    assert!(!is_cached("used"));
    let images = counts()[0];
    sandbox.run(&words("container prune")).fails_with(&["Remove all stopped containers? [y/N]"]);
    run("container prune -f");
    assert_eq!(counts(), [images, 0]);
    assert!(is_cached("used"));
    run("system prune -af");
    assert_eq!(run("system df --json").json()["images"]["count"], 0);
    assert_eq!(run("system info -f {{.Images}}").stdout, "0\n");
    assert_eq!(run("version --format {{.Server.Version}}").stdout.trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn check_reports_every_violation_and_builds_nothing() {
    let sandbox = sandbox();
    let outcome =
        sandbox.build("FROM scratch as Name\nRUN false\n", &words("--check -t app")).fails_with(&[]);
    for part in ["FromAsCasing", "StageNameCasing", "Dockerfile:1", "2 warnings"] {
        assert!(outcome.stdout.contains(part), "{}", outcome.stdout);
    }
    let skipping = "# check=skip=FromAsCasing\nFROM scratch as name\nRUN false\n";
    let outcome = sandbox.build(skipping, &words("--call check -t app -o ../out")).succeeds();
    assert!(outcome.stdout.contains("no findings"), "{}", outcome.stdout);
    sandbox.build("FROM scratch\nCOPPY a b\n", &["--check"]).fails_with(&["COPPY"]);
    assert!(sandbox.run(&["images", "-q"]).stdout.is_empty() && !sandbox.path("out").exists());
}
