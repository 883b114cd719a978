//! `--debug` and `OVERPLY_LOG`.

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn the_log_is_off_until_it_is_asked_for() {
    let sandbox = Sandbox::new();
    let images = |filter: &str, flags: &[&str]| {
        Outcome::of(sandbox.command().env("OVERPLY_LOG", filter).args(["images", "-q"]).args(flags))
    };
    assert_eq!(images("", &[]).succeeds().stderr, "");
    for logged in [images("", &["--debug"]), images("overply::app=debug", &[])] {
        assert!(logged.stderr.contains("opened the store") && logged.stdout.is_empty(), "{logged:?}");
    }
    assert_eq!(images("overply=error", &["--debug"]).succeeds().stderr, "");
    images("overply=loud", &[]).fails_with(&["OVERPLY_LOG"]);
}
