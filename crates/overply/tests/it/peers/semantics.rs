//! The corners of COPY, ADD and WORKDIR, with Docker as the judge.
//!
//! The distribution's BuildKit is years old, so the cases keep to what a current one does alike.

use super::comparison::Comparison;

macro_rules! case {
    ($name:literal) => {
        ($name, include_str!(concat!("semantics/", $name, ".Dockerfile")))
    };
}

const CONTEXT: &str = include_str!("semantics/context.sh");
const CASES: [(&str, &str); 8] = [
    case!("destinations"),
    case!("symlinks"),
    case!("wildcards"),
    case!("hard-links"),
    case!("owners"),
    case!("archives"),
    case!("workdir"),
    case!("settings"),
];

/// Instructions, Docker's reason, and what our message must name.
const REFUSED: [(&str, &str, &str); 9] = [
    ("COPY missing /", "\"/missing\" not found", "missing"),
    ("COPY ignored /", "\"/ignored\" not found", "ignored"),
    ("COPY links/dangling /", "\"/links/nowhere\" not found", "dangling"),
    ("COPY links/loop /", "too many symlinks", "loop"),
    ("COPY dir /etc/passwd", "cannot copy to non-directory", "/etc/passwd"),
    ("COPY a.txt /etc/passwd/", "passwd: not a directory", "/etc/passwd"),
    ("COPY a.txt /x/sub\nCOPY dir /x", "cannot copy to non-directory", "/x/sub"),
    ("COPY dir /x/one\nCOPY dir /x", "/x/one with file", "/x/one"),
    ("WORKDIR /etc/passwd/below", "below: not a directory", "/etc/passwd"),
];

#[test]
fn files_are_placed_as_on_docker() {
    let Some(mut comparison) = Comparison::start() else { return };
    comparison.sandbox.shell(CONTEXT);
    for (name, dockerfile) in CASES {
        comparison.expect_same(name, dockerfile, &[]);
    }
    for (instructions, reason, culprit) in REFUSED {
        comparison.expect_refused(instructions, reason, culprit);
    }
    comparison.assert_no_differences();
}
