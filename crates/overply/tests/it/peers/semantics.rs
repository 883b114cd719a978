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

/// Instructions, and what the message must name.
const REFUSED: [(&str, &str); 9] = [
    ("COPY missing /", "missing"),
    ("COPY ignored /", "ignored"),
    ("COPY links/dangling /", "dangling"),
    ("COPY links/loop /", "loop"),
    ("COPY dir /etc/passwd", "/etc/passwd"),
    ("COPY a.txt /etc/passwd/", "/etc/passwd"),
    ("COPY a.txt /x/sub\nCOPY dir /x", "sub"),
    ("COPY dir /x/one\nCOPY dir /x", "one"),
    ("WORKDIR /etc/passwd/below", "/etc/passwd"),
];

#[test]
fn files_are_placed_as_on_docker() {
    let Some(mut comparison) = Comparison::start() else { return };
    comparison.sandbox.shell(CONTEXT);
    for (name, dockerfile) in CASES {
        comparison.expect_same(name, dockerfile, &[]);
    }
    for (instructions, culprit) in REFUSED {
        comparison.expect_refused(instructions, culprit);
    }
    comparison.assert_no_differences();
}
