//! Which bytes count as dead, and how that is reported.

use overply_testkit::{Need, require};
use overply_tree::{Change, LinkId};
use serde_json::{Value, json};

use super::fixture::*;

/// Each finding as `CAUSE LAYER BY_LAYER BYTES`.
fn findings(layers: Vec<Vec<Change>>) -> Vec<String> {
    let layers: Vec<_> = layers.into_iter().map(|changes| ("", changes)).collect();
    let report = report(&holding(image(&layers)), ARCHIVE);
    let line = |finding: &Value| {
        ["cause", "layer", "by_layer", "bytes"].map(|key| finding[key].to_string()).join(" ")
    };
    report["findings"].as_array().unwrap().iter().map(|finding| line(finding).replace('"', "")).collect()
}

#[test]
fn every_cause_is_told_apart_by_content() {
    let names = ["moves", "chowned", "rewritten", "gone", "copied", "live"];
    let base = names.iter().zip(1..).map(|(name, n)| file(name, 700 - 100 * u64::from(n), n)).collect();
    let top = vec![
        delete("moves"),
        delete("gone"),
        file("elsewhere", 600, 1),
        file_with("chowned", 500, 2, |entry| entry.meta.uid = 7),
        file("rewritten", 400, 9),
        file("as-large-as-gone", 300, 9),
        file("copy", 200, 5),
    ];
    assert_eq!(
        findings(vec![base, top]),
        [
            "moved 1 2 600",
            "metadata_only 1 2 500",
            "overwritten 1 2 400",
            "deleted 1 2 300",
            "duplicated 2 2 200"
        ]
    );
}

#[test]
fn a_copy_whose_original_is_deleted_later_was_moved() {
    let layers = vec![vec![file("a", 10, 1)], vec![file("b", 10, 1)], vec![delete("a")], vec![delete("b")]];
    assert_eq!(findings(layers), ["moved 1 3 10", "deleted 2 4 10"]);
}

#[test]
fn hard_links_are_one_copy_that_lives_while_any_name_does() {
    let name = |path| file_with(path, 10, 1, |entry| entry.link = Some(LinkId(1)));
    let mut layers = vec![vec![name("a"), name("b")], vec![delete("a")]];
    assert_eq!(findings(layers.clone()), [""; 0]);
    layers.push(vec![delete("b")]);
    assert_eq!(findings(layers), ["deleted 1 3 10"]);
}

#[test]
fn opaque_markers_and_type_changes_hide_whole_trees() {
    if !require(&[Need::Program("umoci")]) {
        return;
    }
    let sandbox =
        holding(image(&[("", vec![file("d/old", 30, 1), file("d.txt", 5, 2), file("e/x/y", 20, 3)])]));
    // The marker follows a file of its own layer, which it must not hide.
    sandbox.shell(
        "mkdir layout d; tar -C layout -xf image.tar
         echo > d/new; : > d/.wh..wh..opq; echo e > e; tar -cf top.tar d/new d/.wh..wh..opq e
         umoci raw add-layer --image layout:1 top.tar",
    );
    let report = report(&sandbox, "oci:layout");
    assert_eq!((&report["dead_by_cause"]["deleted"], &report["live_bytes"]), (&json!(50), &json!(8)));
}

#[test]
fn the_text_names_the_instruction_the_paths_and_the_fix() {
    let expected = "\
2 layers, 4 files
3.00 kB of 6.00 kB (50.0%) is dead weight.
3.00 kB is hidden by later layers, and 0 B survives in caches and duplicates.

LAYER     SIZE     LIVE    MOVED  INSTRUCTION
    1  3.00 kB        -  3.00 kB  COPY . /src
    2  3.00 kB  3.00 kB        -  RUN mv /src /app
  all  6.00 kB  3.00 kB  3.00 kB

3.00 kB moved: 2 files of layer 1
  by layer 2: RUN mv /src /app
   3.00 kB  /src (2 files, moved to /app)
  Fix: COPY the files straight to their final place, or move them in the RUN that creates them.
";
    let stdout = holding(moved_tree()).run(&["explain", ARCHIVE]).succeeds().stdout;
    assert_eq!(stdout.split_once("): ").unwrap().1, expected);
}

#[test]
fn a_tree_that_was_scattered_is_shown_by_destination() {
    let tree = |a: &str, b: &str| {
        let names = [(a, "1"), (a, "2"), (b, "1")].map(|(directory, name)| format!("{directory}/{name}"));
        names.iter().zip(1..).map(|(path, byte)| file(path, 10, byte)).collect::<Vec<_>>()
    };
    let layers = [("", tree("src/a", "src/b")), ("", [vec![delete("src")], tree("x", "y")].concat())];
    let expected = json!([
        {"path": "/src/a", "same_as": "/x", "files": 2, "bytes": 20},
        {"path": "/src/b/1", "same_as": "/y/1", "files": 1, "bytes": 10},
    ]);
    assert_eq!(report(&holding(image(&layers)), ARCHIVE)["findings"][0]["paths"], expected);
}

#[test]
fn large_files_are_listed_under_their_final_names() {
    let sandbox = holding(image(&[("", vec![file("db/data", 32_000_000, 1), file("small", 9, 1)])]));
    assert_eq!(
        report(&sandbox, ARCHIVE)["large_files"],
        json!([{"path": "/db/data", "layer": 1, "bytes": 32_000_000}])
    );
    assert!(sandbox.run(&["explain", ARCHIVE]).stdout.contains("32.0 MB  /db/data (layer 1)"));
}

#[test]
fn max_waste_is_a_gate_that_still_reports() {
    let sandbox = holding(moved_tree());
    let run = |limit| sandbox.run(&["explain", "--json", "--max-waste", limit, ARCHIVE]);
    for (limit, code) in
        [("3kB", 0), ("50%", 0), ("3 KiB", 0), ("2999", 3), ("49.9%", 3), ("lots", 2), ("101%", 2)]
    {
        assert_eq!(run(limit).code, Some(code), "{limit}");
    }
    assert_eq!(run("0").fails_with(&["3.00 kB (50.0%)", "limit of 0 B"]).json()["dead_bytes"], 3000);
}

#[test]
fn control_characters_reach_the_terminal_escaped() {
    let layers =
        [("COPY \x1b]0;x\x07", vec![file(b"d/\x1b[2J\r\xff", 9, 1)]), ("RUN \x1b[1m", vec![delete("d")])];
    let stdout = holding(image(&layers)).run(&["explain", ARCHIVE]).succeeds().stdout;
    assert!(stdout.contains("/d/\\u{1b}[2J\\r\u{fffd}"), "{stdout}");
    assert!(!stdout.contains(|c: char| c.is_control() && c != '\n'), "{stdout:?}");
}
