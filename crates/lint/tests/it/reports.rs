use overply_lint::report;
use serde_json::{Value, json};

use crate::Project;

const SOURCE: &str = "FROM base\nCOPY src /é\nRUN mv /é /b\n";

#[test]
fn json_and_sarif_give_positions_in_characters() {
    let findings = Project::new().lint(SOURCE);
    let parsed: Value = serde_json::from_str(&report::json(&findings, "Dockerfile", SOURCE)).unwrap();
    let finding = &parsed["findings"][0];
    assert_eq!([&finding["line"], &finding["column"], &finding["end_column"]], [3, 5, 13]);
    assert_eq!(finding["cost"], json!({"files": 200, "bytes": 2_000_000, "unmeasured": false}));
    assert_eq!(finding["fixable"], true);

    let parsed: Value = serde_json::from_str(&report::sarif(&findings, "a b/Dockerfile", SOURCE)).unwrap();
    let result = &parsed["runs"][0]["results"][0];
    let expected = json!({
        "artifactLocation": {"uri": "a%20b/Dockerfile"},
        "region": {"startLine": 3, "startColumn": 5, "endLine": 3, "endColumn": 13},
    });
    assert_eq!(result["locations"][0]["physicalLocation"], expected);
    assert_eq!(result["ruleId"], parsed["runs"][0]["tool"]["driver"]["rules"][0]["id"]);
    for rule in parsed["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap() {
        // GitHub needs all three, and takes at most 1,024 characters of a description.
        for field in ["shortDescription", "fullDescription", "help"] {
            assert!((1..=1024).contains(&rule[field]["text"].as_str().unwrap().len()), "{rule}");
        }
    }
}

#[test]
fn names_cannot_forge_a_workflow_command() {
    let project = Project::new();
    project.sized("100%\n::error::x/node_modules/a", 2_000_000);
    let source = "FROM base\nCOPY . /\n";
    let output = report::github(&project.lint(source), "a,b:c", source);
    assert!(
        output.starts_with(
            "::warning file=a%2Cb%3Ac,line=2,endLine=2,col=1,endColumn=9,title=context-clutter::"
        )
    );
    assert!(output.contains(r"100%25\n") && output.lines().count() == 1, "{output}");
}
