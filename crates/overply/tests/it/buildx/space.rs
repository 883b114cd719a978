//! The cache's limit, and what the builder says of itself.

use overply_testkit::{Need, Registry, require};

use super::{Builder, can_serve, until};
use crate::sandbox::Sandbox;

fn bytes(sandbox: &Sandbox, kind: &str) -> u64 {
    sandbox.run(&["df", "--json"]).json()[kind]["bytes"].as_u64().unwrap()
}

#[test]
fn the_cache_is_listed_pruned_and_kept_within_its_limit() {
    if !can_serve() {
        return;
    }
    let Builder { sandbox, server: _server } =
        &Builder::start_with(Sandbox::new(), &["--cache-limit", "8MB"]);
    let inspected = sandbox.buildx(&["inspect"]).succeeds().stdout;
    let parts = ["running", "linux/", env!("CARGO_PKG_VERSION")];
    assert!(parts.iter().all(|part| inspected.contains(part)), "{inspected}");
    // A build that fails fills the cache too.
    for number in 1..=4 {
        sandbox.write("f", vec![number; 3_000_000]);
        let dockerfile = format!("FROM scratch\nCOPY f /{number}\nCOPY missing /\n");
        sandbox.buildx_build(&dockerfile, &[]).fails_with(&["missing"]);
    }
    until("the cache is cut back", || (6_000_000..=8_000_000).contains(&bytes(sandbox, "cache")));
    assert!(sandbox.buildx(&["du"]).succeeds().stdout.contains("Reclaimable:\t6."));
    sandbox.buildx(&["prune", "-f", "--filter", "type=regular"]).fails_with(&["type==regular", "support"]);
    for (flag, freed) in
        [("--filter=until=1h", "0B"), ("--max-used-space=4MB", "3."), ("--filter=until=1ms", "3.")]
    {
        let pruned = sandbox.buildx(&["prune", "-f", flag]).succeeds().stdout;
        assert!(pruned.contains(&format!("Total:\t{freed}")), "{flag}: {pruned}");
    }
    assert_eq!(bytes(sandbox, "cache"), 0);
}

#[test]
fn a_base_is_pulled_once_and_nothing_lies_outside_the_cache_unless_that_is_asked_for() {
    if !can_serve() || !require(&[Need::Registry]) {
        return;
    }
    let (registry, Builder { sandbox, server: _server }) = (Registry::start(), &Builder::start());
    let base = format!("{}/base", registry.address());
    Sandbox::new().with_env("OVERPLY_POOL", "off").build("FROM base\n", &["--push", "-t", &base]).succeeds();
    let build = |number: u8, output: &str| {
        let log = sandbox.buildx_build(&format!("FROM {base}\nRUN echo {number}\n"), &["-o", output]);
        log.succeeds().stderr.contains(" sha256:")
    };
    assert_eq!([build(1, "type=image,name=app"), build(2, "type=oci,dest=../app.tar")], [true, false]);
    sandbox.buildx(&["prune", "-f"]).succeeds();
    assert_eq!(sandbox.shell("ls ../store/blobs/sha256"), "");
    build(3, "type=image,name=app,store=true");
    assert_eq!(sandbox.run(&["images", "--format", "{{.Repository}}"]).succeeds().stdout, "app\n");
}
