//! `# overply: ignore=RULE,...` for one instruction, and `# overply: ignore-file=RULE,...` for all.

use overply_dockerfile::{Dockerfile, Span, did_you_mean};

use crate::{Finding, Rule};

/// Drops the findings that comments ignore, and adds one for each comment that cannot be understood.
pub(crate) fn apply(source: &str, dockerfile: &Dockerfile, mut findings: Vec<Finding>) -> Vec<Finding> {
    let instructions =
        dockerfile.stages.iter().flat_map(|stage| [&stage.from].into_iter().chain(&stage.instructions));
    let spans: Vec<Span> = instructions.map(|instruction| instruction.full_span()).collect();
    let mut faults = Vec::new();
    for comment in &dockerfile.comments {
        let text = comment.text.trim_start_matches('#').trim().to_lowercase();
        let Some(request) = text.strip_prefix("overply:") else { continue };
        let (scope, names) = request.split_once('=').unwrap_or_default();
        let scope = match scope.trim() {
            "ignore" => spans.get(spans.partition_point(|span| span.end < comment.span.start)).copied(),
            "ignore-file" => Some(Span::new(0, source.len())),
            _ => {
                let help = "write `# overply: ignore=RULE` or `# overply: ignore-file=RULE`";
                faults.push(Finding::not_checked(
                    comment.span,
                    "this comment was not understood".into(),
                    help,
                ));
                continue;
            }
        };
        // Anything after ` -- ` is the author's reason.
        for name in names.split(" --").next().unwrap_or_default().split(',').map(str::trim) {
            if name != "all" && !Rule::ALL.iter().any(|rule| rule.name() == name) {
                let close = did_you_mean(name, Rule::ALL.iter().map(|rule| rule.name()));
                let help = close.map_or("docs/lint.md lists the rules".to_owned(), |name| {
                    format!("did you mean `{name}`?")
                });
                let message = format!("there is no rule `{name}` to ignore");
                faults.push(Finding::not_checked(comment.span, message, help));
            }
            let covers =
                |finding: &Finding| scope.is_some_and(|scope| scope.range().contains(&finding.span.start));
            findings.retain(|finding| !(covers(finding) && [finding.rule.name(), "all"].contains(&name)));
        }
    }
    findings.extend(faults);
    findings
}
