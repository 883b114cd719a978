//! Findings, with the rewrites that prove to remove them.

use std::cell::Cell;

use overply_context::Context;
use overply_plan::Options;

use crate::fix::apply;
use crate::walk::{MAX_WORK, Project, Walked};
use crate::{Finding, LintError, Rule};

const MAX_FIX_PASSES: usize = 16;
/// A rewrite of mv may bring out a chown that needs one of its own.
const MAX_REWRITES_OF_A_STEP: usize = 3;

/// The findings about the stages that the target needs, in order of position.
pub fn lint(source: &str, context: &Context, options: &Options) -> Result<Vec<Finding>, LintError> {
    findings(&mut Project::new(context, options), source)
}

/// A Dockerfile after [`fix()`].
#[derive(Debug)]
pub struct Fixed {
    pub source: String,
    pub applied: usize,
    /// What is left, with spans in the new source.
    pub findings: Vec<Finding>,
}

/// Applies every rewrite that keeps the image the same, including those that an earlier one makes possible.
pub fn fix(source: &str, context: &Context, options: &Options) -> Result<Fixed, LintError> {
    let project = &mut Project::new(context, options);
    let mut fixed = Fixed { source: source.to_owned(), applied: 0, findings: findings(project, source)? };
    for _ in 0..MAX_FIX_PASSES {
        let (source, applied) = apply(&fixed.source, &fixed.findings);
        if applied == 0 {
            break;
        }
        fixed = Fixed { findings: findings(project, &source)?, source, applied: fixed.applied + applied };
    }
    Ok(fixed)
}

fn findings(project: &mut Project<'_>, source: &str) -> Result<Vec<Finding>, LintError> {
    let walked = project.walk(source, &Cell::new(MAX_WORK))?;
    // All trials together get as much work as one walk.
    let work_left = Cell::new(MAX_WORK);
    let mut findings = walked.findings.clone();
    for finding in findings.iter_mut().filter(|finding| !finding.fix.is_empty()) {
        if !is_mended(project, source, &walked, finding, &work_left)? {
            finding.fix.clear();
        }
    }
    Ok(findings)
}

/// Whether the rewrite of `finding`, and any that it leads to, leave neither that finding nor a new one.
fn is_mended(
    project: &mut Project<'_>,
    source: &str,
    before: &Walked,
    finding: &Finding,
    work_left: &Cell<usize>,
) -> Result<bool, LintError> {
    let step = before.steps.iter().find(|step| step.range().contains(&finding.span.start));
    let Some(((first, last), step)) = finding.fix.first().zip(finding.fix.last()).zip(step) else {
        return Ok(false);
    };
    // The text before and after the rewritten instructions stays as it is.
    let (start, tail) = (first.span.start, source.len() - last.span.end.max(step.end));
    let within = |findings: &[Finding], source: &str| -> Vec<Finding> {
        let rewritten = start..source.len() - tail;
        findings.iter().filter(|other| rewritten.contains(&other.span.start)).cloned().collect()
    };
    let others = within(&before.findings, source).into_iter().map(|other| other.rule);
    let others: Vec<Rule> = others.filter(|rule| *rule != finding.rule).collect();

    let (mut source, mut left) = (source.to_owned(), vec![finding.clone()]);
    for _ in 0..MAX_REWRITES_OF_A_STEP {
        work_left.set(work_left.get().saturating_sub(source.len()));
        if work_left.get() == 0 || left.iter().any(|other| other.fix.is_empty()) {
            break;
        }
        source = apply(&source, &left).0;
        left = within(&project.walk(&source, work_left)?.findings, &source);
        left.retain(|other| !others.contains(&other.rule));
        if left.is_empty() {
            return Ok(work_left.get() > 0);
        }
    }
    Ok(false)
}
