//! `type=inline`. Every build starts with an empty store.

use super::{Hub, marks, sandbox};

#[test]
fn an_image_is_the_cache_of_the_next_build() {
    let Some(hub) = Hub::start() else { return };
    let flags = hub.fill("--cache-from $R/app --cache-to type=inline -o type=registry,name=$R/app");
    let (first, outcome) = marks(&sandbox(), "one", &flags);
    assert!(outcome.stderr.contains("implies --layers keep"), "{}", outcome.stderr);
    let digest = hub.digest("app/manifests/latest");
    assert_eq!(marks(&sandbox(), "one", &flags).0, first);
    assert_eq!(hub.digest("app/manifests/latest"), digest, "an unchanged build gives the same image");

    // The records survive an index around the image, and other blobs for its layers.
    let flags = "--cache-from $R/app --build-arg BUILDKIT_INLINE_CACHE=1 --provenance=true \
                 -o type=registry,name=$R/app,compression=zstd,force-compression=true";
    let (edited, _) = marks(&sandbox(), "two", &hub.fill(flags));
    assert!(edited[..2] == first[..2] && edited[2] != first[2]);
    assert_eq!(marks(&sandbox(), "two", &hub.fill("--cache-from type=registry,ref=$R/app")).0, edited);

    hub.build(&sandbox(), "FROM $R/app\nENV A=b\n", "--push -t $R/derived").succeeds();
    let config = hub.follow("derived", &hub.json("derived/manifests/latest")["config"]);
    assert!(!config.to_string().contains("overply.cache"), "{config}");
    let (_, outcome) = marks(&sandbox(), "two", &hub.fill("--cache-from $R/derived"));
    assert!(outcome.stderr.contains("not a cache that Overply wrote"), "{}", outcome.stderr);
}

#[test]
fn a_step_gets_back_the_files_that_a_later_one_moved() {
    let Some(hub) = Hub::start() else { return };
    let start = "FROM base\nRUN head -c 2000000 /dev/urandom >/big && md5sum /big >/sum\n";
    hub.build(&sandbox(), &format!("{start}RUN mv /big /moved\n"), "--cache-to type=inline --push -t $R/app")
        .succeeds();
    let outcome = hub.build(
        &sandbox(),
        &format!("{start}RUN md5sum -c /sum\n"),
        "--cache-from $R/app --progress rawjson",
    );
    assert_eq!(outcome.succeeds().stderr.matches(r#""cached":true"#).count(), 1);

    hub.build(&sandbox(), start, "--cache-to type=inline --squash").fails_with(&["--squash"]);
    let dated = hub.build(&sandbox(), start, "--cache-to type=inline --build-arg SOURCE_DATE_EPOCH=1");
    assert!(dated.succeeds().stderr.contains("gets no inline cache"));
}
