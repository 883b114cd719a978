use overply_dockerfile::Ignore;
use overply_lint::{Part, summarize, why};
use overply_tree::TreePath;

use crate::Project;

#[test]
fn a_dominant_directory_is_opened() {
    let project = Project::new();
    project.sized("a/b/huge", 50_000_000).sized("a/b/tiny", 1).file(".dockerignore", "data.csv");
    let summary = summarize(&project.context(), 3).unwrap();
    let paths = |parts: &[Part]| parts.iter().map(|part| part.path.clone()).collect::<Vec<_>>();
    assert_eq!((summary.files, summary.bytes), (206, 55_000_021));
    assert_eq!(paths(&summary.largest), ["a/b/huge", "sdk.tar.gz", "src/"]);
    assert_eq!(paths(&summary.most_numerous), ["src/", "a/"]);
}

#[test]
fn the_deciding_line_is_named() {
    let ignore = Ignore::parse(b"# docs\ndocs\n!docs/keep").unwrap();
    let reason = |path| why(&ignore, &TreePath::new(path));
    assert_eq!((reason("docs/a").excluded, reason("docs/a").line), (true, Some(2)));
    assert_eq!((reason("./docs/keep/").excluded, reason("docs/keep").line), (false, Some(3)));
    assert!(reason("docs").has_exceptions && reason("other").line.is_none());
}
