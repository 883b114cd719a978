//! Findings for other programs to read. `file` is the Dockerfile's path, and `source` its text.

use overply_dockerfile::Span;
use overply_text::Printable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Finding, Rule};

/// The first line and column, and those just past the end.
fn region(span: Span, source: &str) -> [usize; 4] {
    let ((line, column), (end_line, end_column)) =
        (span.position(source), Span::new(span.end, span.end).position(source));
    [line, column, end_line, end_column]
}

pub fn json(findings: &[Finding], file: &str, source: &str) -> String {
    let entry = |finding: &Finding| {
        let [line, column, end_line, end_column] = region(finding.span, source);
        json!({
            "rule": finding.rule.name(),
            "level": finding.level.name(),
            "message": finding.message,
            "help": finding.help,
            "line": line,
            "column": column,
            "end_line": end_line,
            "end_column": end_column,
            "cost": finding.cost,
            "fixable": !finding.fix.is_empty(),
        })
    };
    format!("{:#}\n", json!({"file": file, "findings": findings.iter().map(entry).collect::<Value>()}))
}

/// SARIF 2.1.0.
pub fn sarif(findings: &[Finding], file: &str, source: &str) -> String {
    let artifact = json!({"uri": uri(file)});
    let sarif_region = |span| {
        let [line, column, end_line, end_column] = region(span, source);
        json!({"startLine": line, "startColumn": column, "endLine": end_line, "endColumn": end_column})
    };
    let result = |finding: &Finding| {
        let mut result = json!({
            "ruleId": finding.rule.name(),
            "level": finding.level.name(),
            "message": {"text": format!("{}; {}", finding.message, finding.help)},
            "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": sarif_region(finding.span)}}],
        });
        if !finding.fix.is_empty() {
            let edits = finding.fix.iter();
            let replacements: Value =
                edits.map(|edit| json!({"deletedRegion": sarif_region(edit.span), "insertedContent": {"text": edit.text}})).collect();
            result["fixes"] =
                json!([{"artifactChanges": [{"artifactLocation": artifact, "replacements": replacements}]}]);
        }
        result
    };
    let rules = Rule::ALL.iter().map(|rule| {
        json!({
            "id": rule.name(),
            "shortDescription": {"text": rule.summary()},
            "fullDescription": {"text": rule.why()},
            "help": {"text": rule.remedy(), "markdown": rule.page()},
        })
    });
    let run = json!({
        "tool": {"driver": {"name": "overply", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()}},
        "columnKind": "unicodeCodePoints",
        "results": findings.iter().map(result).collect::<Value>(),
    });
    format!(
        "{:#}\n",
        json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
    )
}

fn uri(path: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(path, ESCAPED))
}

/// Workflow commands, which GitHub Actions shows as annotations.
pub fn github(findings: &[Finding], file: &str, source: &str) -> String {
    let escape = |text: &str| Printable(text).to_string().replace('%', "%25");
    let file = escape(file).replace(':', "%3A").replace(',', "%2C");
    let line = |finding: &Finding| {
        let [line, column, end_line, end_column] = region(finding.span, source);
        let columns =
            if line == end_line { format!(",col={column},endColumn={end_column}") } else { String::new() };
        let level = if finding.level == crate::Level::Note { "notice" } else { finding.level.name() };
        let (rule, message, help) = (finding.rule.name(), escape(&finding.message), escape(&finding.help));
        format!(
            "::{level} file={file},line={line},endLine={end_line}{columns},title={rule}::{message}%0A{help}\n"
        )
    };
    findings.iter().map(line).collect()
}

/// A unified diff that `patch -p0` applies.
pub fn diff(file: &str, before: &str, after: &str) -> String {
    similar::TextDiff::from_lines(before, after).unified_diff().header(file, file).to_string()
}
