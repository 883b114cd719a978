use overply_plan::{CopyOp, CopySource, GitUrl, Op};

use crate::{assert_refused, last_op};

fn copy(body: &str) -> CopyOp {
    let Op::Copy(copy) = last_op(body) else { panic!("not a COPY") };
    copy
}

#[test]
fn destinations_join_the_working_directory() {
    for (written, dest, is_dir) in [
        (".", "/w", true),
        ("a", "/w/a", false),
        ("a/.", "/w/a", true),
        ("/b/", "/b", true),
        ("..", "/", false),
    ] {
        let copy = copy(&format!("WORKDIR /w\nCOPY x {written}"));
        assert_eq!((copy.dest.as_str(), copy.dest_is_dir), (dest, is_dir), "{written}");
    }
}

#[test]
fn sources_are_confined_and_classified() {
    let path = |path: &str, root: Option<&str>, unpack| CopySource::Path {
        path: path.into(),
        parents_from: root.map(str::to_owned),
        unpack,
    };
    assert_eq!(
        copy("COPY --parents ../../a/ s/./*/b /").sources,
        [path("/a", Some("/"), false), path("/s/*/b", Some("/s"), false)]
    );
    let url = "https://example.com/a%20b.tgz?x=/y";
    assert_eq!(
        copy(&format!("ARG v=1\nADD <<A {url} t.tar /\n'$v' \\$v\nA")).sources,
        [
            CopySource::Url { url: url.into(), name: "a b.tgz".into(), checksum: None, unpack: false },
            path("/t.tar", None, true),
            CopySource::Heredoc { name: "A".into(), content: "'1' $v\n".into() },
        ]
    );
    assert!(copy("COPY --link a b").link && !copy("COPY --link --chmod=644 a b").link);
}

#[test]
fn git_addresses() {
    let added = copy("ADD --keep-git-dir --checksum=AB12 git@example.com:a/b.git#v1:../docs/ /d");
    let expected = GitUrl {
        remote: "git@example.com:a/b.git".to_owned(),
        reference: Some("v1".to_owned()),
        subdir: Some("docs".to_owned()),
        checksum: Some("ab12".to_owned()),
        keep_git_dir: true,
        submodules: true,
    };
    assert_eq!(added.sources, [CopySource::Git(expected)]);
    let tagged = GitUrl::parse("https://example.com/a.git?tag=v1&submodules=false").unwrap().unwrap();
    assert_eq!((tagged.reference.as_deref(), tagged.submodules), (Some("refs/tags/v1"), false));
    let full = GitUrl::parse("https://example.com/a.git?branch=refs/heads/b").unwrap().unwrap();
    assert_eq!(full.reference.as_deref(), Some("refs/heads/b"));
    assert!(GitUrl::parse("https://example.com/a.git?ref=").is_err());
    for other in ["https://example.com/a", "https://example.git", "./a.git", "a@b", "ext::sh", "-a@b:c"] {
        assert_eq!(GitUrl::parse(other), Ok(None), "{other}");
    }
    assert!(GitUrl::parse("git://example.com/a#--upload-pack=x").is_err());
}

#[test]
fn bad_arguments_are_marked() {
    assert_refused("COPY https://example.com/a b", "https://example.com/a", "cannot fetch");
    assert_refused("COPY --chmod=999 a b", "--chmod=999", "invalid mode");
    assert_refused("COPY a[ b", "a[", "not a valid wildcard");
    assert_refused("ADD --checksum=sha256:00 a b", "--checksum=sha256:00", "exactly one source");
    assert_refused(
        "ADD --checksum=md5:00 http://example.com/a b",
        "--checksum=md5:00",
        "not a valid checksum",
    );
}
