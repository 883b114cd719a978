use serde_json::json;

use super::project;

#[test]
fn the_largest_and_the_most_numerous_come_first() {
    let sandbox = project("FROM base\n");
    sandbox.write("video.mp4", vec![0; 500_000]);
    sandbox.write("debug.log", vec![0; 900_000]);
    sandbox.write(".dockerignore", "*.log\n");
    let expected = "\
123 files (620 kB), after .dockerignore

  SIZE  FILES  LARGEST
500 kB      1  video.mp4
120 kB    120  src/

  SIZE  FILES  MOST NUMEROUS
120 kB    120  src/lib/
";
    assert_eq!(sandbox.run(&["context", "--top", "2"]).succeeds().stdout, expected);
    let part = json!([{"path": "lib/", "files": 120, "bytes": 120_000}]);
    assert_eq!(
        sandbox.run(&["context", "--json", "src"]).json(),
        json!({"ignore_file": null, "files": 120, "bytes": 120_000, "largest": part, "most_numerous": part})
    );
    assert!(!sandbox.store().exists());
}

#[test]
fn why_names_the_line_that_decides() {
    let sandbox = project("FROM base\n");
    let why = |path: &str| sandbox.run(&["context", "--why", path]).succeeds().stdout;
    assert_eq!(why("src"), "src is included: there is no ignore file\n");
    sandbox.write(".dockerignore", "# sources\nsrc\n!src/lib/1.rs\n");
    assert_eq!(why("./src/lib/2.rs"), "src/lib/2.rs is excluded by line 2 of .dockerignore: src\n");
    assert_eq!(
        why(sandbox.context().join("src/lib/1.rs").to_str().unwrap()),
        "src/lib/1.rs is included by line 3 of .dockerignore: !src/lib/1.rs\n"
    );
    assert!(why("src/").contains("may bring back"));
    assert_eq!(why("a"), "a does not exist, and would be included: no line of .dockerignore matches it\n");
    sandbox.run(&["context", "--why", "src/../../a"]).fails_with(&["outside the context"]);

    sandbox.shell("touch ci; echo '**/*.rs' >ci.dockerignore");
    assert_eq!(
        sandbox.run(&["context", "-f", "ci", "--json", "--why", "src/lib/1.rs"]).json(),
        json!({
            "ignore_file": "ci.dockerignore", "path": "src/lib/1.rs", "exists": true,
            "excluded": true, "line": 1, "pattern": "**/*.rs", "has_exceptions": false,
        })
    );
    sandbox.run(&["context", "-f", "typo"]).fails_with(&["cannot read typo"]);
}
