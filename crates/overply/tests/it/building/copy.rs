//! Where COPY and ADD put files, and whose they are.

use std::os::unix::fs::MetadataExt;

use overply_testkit::Kind;

use crate::sandbox::{Sandbox, can_build};

#[test]
fn wildcards_parents_and_excludes_choose_the_files() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        "mkdir -p a/deep/er b; touch a/x.txt a/y.md a/deep/er/z.txt b/w.txt top.txt top.md; ln -s a via",
    );
    for (instruction, expected) in [
        ("COPY */*.txt /", &["w.txt", "x.txt"][..]),
        ("COPY via/*.md nothing* /d/", &["d/y.md"]),
        ("COPY --exclude=*.md top.* a /", &["deep/er/z.txt", "top.txt", "x.txt"]),
        ("COPY --exclude=**/*.txt --exclude=!deep/er a /", &["deep/er/z.txt", "y.md"]),
        ("COPY --parents a/**/*.txt b /p", &["p/a/deep/er/z.txt", "p/a/x.txt", "p/b/w.txt"]),
        ("COPY --parents a/./deep/er /p", &["p/deep/er/z.txt"]),
        ("COPY ../../top.txt /renamed", &["renamed"]),
    ] {
        assert_eq!(
            sandbox.build_files(&format!("FROM scratch\n{instruction}\n"), &[]).paths(),
            expected,
            "{instruction}"
        );
    }
}

#[test]
fn destinations_follow_links_and_keep_their_metadata() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p tree/inner; touch file tree/inner/f; chmod 711 tree; chmod 750 tree/inner");
    let image = sandbox.build_and_unpack(
        "FROM base
RUN mkdir -m 700 /real /real/inner /linked && chown 7:8 /real && ln -s /real /via && ln -s /linked /replaced
COPY tree /via
COPY file /via
COPY --chown=3:4 --chmod=640 file /new/parents/
COPY --link file /replaced/
",
        &[],
    );
    let listing = image.listing();
    let meta = |path| (listing.node(path).mode, listing.node(path).uid, listing.node(path).gid);
    assert_eq!([meta("real"), meta("real/inner")], [(0o700, 7, 8), (0o750, 0, 0)]);
    assert_eq!([meta("new"), meta("new/parents/file")], [(0o640, 3, 4); 2]);
    assert!(matches!(listing.node("real/file").kind, Kind::File { .. }));
    assert_eq!(listing.node("replaced").kind, Kind::Directory);
    assert!(!image.rootfs().join("linked/file").exists());
}

#[test]
fn hard_links_join_only_the_names_of_one_copy() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir pair; echo x > pair/a; ln pair/a pair/b");
    let dockerfile = "FROM base\nCOPY pair /all/1\nCOPY pair /all/2\nRUN mv /all /moved\n";
    let listing = sandbox.build_and_unpack(dockerfile, &[]).listing();
    let first_name = |path| listing.node(path).hard_link_to.as_ref().map(|path| path.to_str().unwrap());
    assert_eq!(
        ["moved/1/b", "moved/2/a", "moved/2/b"].map(first_name),
        [Some("moved/1/a"), None, Some("moved/2/a")]
    );
}

#[test]
fn owners_come_from_the_image_and_an_unknown_name_is_replaced_as_in_buildkit() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", "");
    let dockerfile = "FROM base\nRUN echo 'web:x:70:71::/:' >> /etc/passwd\nCOPY --chown=web f /a\n\
                      COPY --chown=web:ghosts f /b\nCOPY --chown=ghost f /c\nCOPY --chown=ghost:5 f /d\n\
                      COPY --chown=9:ghosts f /e\nUSER web\nWORKDIR /home/of/web\n";
    let events = sandbox.build_events(dockerfile, &[]);
    assert_eq!(events.named("warning").map(|warning| &warning["line"]).collect::<Vec<_>>(), [4, 5, 6, 7]);
    let listing = sandbox.build_and_unpack(dockerfile, &[]).listing();
    let owner = |path| (listing.node(path).uid, listing.node(path).gid);
    assert_eq!(
        ["a", "b", "c", "d", "e", "home/of/web"].map(owner),
        [(70, 71), (70, 71), (0, 0), (0, 5), (9, 9), (70, 71)]
    );
}

#[test]
fn add_extracts_archives_by_their_content() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        "mkdir t; echo in > t/inside; tar -C t -czf packed.bin inside; echo plain | gzip > text.tar.gz",
    );
    let dockerfile = "FROM scratch\nADD packed.bin text.tar.gz /add/\nADD --unpack=false packed.bin /kept/\nCOPY packed.bin /copy/\n";
    let paths = sandbox.build_files(dockerfile, &[]).paths();
    assert_eq!(paths, ["add/inside", "add/text.tar.gz", "copy/packed.bin", "kept/packed.bin"]);
}

/// The values are those of BuildKit 0.32.
#[test]
fn directories_that_nobody_names_are_made_as_in_buildkit() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir top; touch top/f; tar -cf bare.tar top/f; touch -d @1000 top");
    let image = sandbox.build_and_unpack(
        "FROM base
RUN mkdir -m 2775 /shared && chgrp 50 /shared
ADD --chown=5:6 bare.tar /owned/
ADD bare.tar /shared/
COPY --chmod=4750 top/f /parent/
COPY --parents none*/x /empty/
COPY top /dated
COPY --chown=7:8 . /passed/
COPY --parents top/f /passed/
WORKDIR /shared/again
RUN rmdir /shared/again
RUN true
WORKDIR /users
RUN rmdir /users
USER 4242
RUN touch mine
",
        &[],
    );
    let listing = image.listing();
    let meta = |path| (listing.node(path).mode, listing.node(path).uid, listing.node(path).gid);
    assert_eq!(["owned", "owned/top"].map(meta), [(0o755, 5, 6), (0o755, 0, 0)]);
    assert_eq!(["shared/top", "shared/again"].map(meta), [(0o2755, 0, 0); 2]);
    assert_eq!(["parent", "empty", "users"].map(meta), [(0o750, 0, 0), (0o755, 0, 0), (0o755, 4242, 0)]);
    assert_eq!(["passed/top", "passed/top/f"].map(|path| meta(path).1), [7, 0]);
    assert_eq!(image.rootfs().join("dated").metadata().unwrap().mtime(), 1000);
}

#[test]
fn a_wildcard_in_a_missing_directory_is_an_error() {
    if !can_build() {
        return;
    }
    Sandbox::new()
        .build("FROM scratch\nCOPY dist/* /\n", &[])
        .fails_with(&["/dist is not in the build context"]);
}
