//! `type=gha`. Every build starts with an empty store.

use super::actions_service::{ActionsService, MAIN};
use super::{marks, sandbox, words};
use crate::sandbox::can_build;

const BOTH: &str = "--cache-from type=gha --cache-to type=gha,mode=max";

#[test]
fn a_branch_reads_the_default_branch_and_writes_only_its_own() {
    if !can_build() {
        return;
    }
    let service = ActionsService::start();
    service.state.lock().throttled = 2;
    let (on_main, first) = marks(&service.runner(MAIN), "one", &format!("{BOTH} --debug"));
    assert!(!first.stderr.contains("c2lnbmF0dXJl") && !first.stderr.contains("sig=s"), "{}", first.stderr);
    let entries = service.state.lock().entries.len();
    service.state.lock().breaks_download = true;
    let (again, second) = marks(&service.runner(MAIN), "one", BOTH);
    assert_eq!((&again, service.state.lock().entries.len()), (&on_main, entries), "{}", second.stderr);
    assert!(!service.state.lock().breaks_download && !second.stderr.contains("warning"));

    let (on_branch, _) = marks(&service.runner("refs/heads/b"), "two", BOTH);
    assert!(on_branch[..2] == on_main[..2] && on_branch[2] != on_main[2]);
    assert_eq!(marks(&service.runner("refs/heads/b"), "two", "--cache-from type=gha").0, on_branch);
    let (later, _) = marks(&service.runner(MAIN), "two", BOTH);
    assert_ne!(later[2], on_branch[2]);
    assert_eq!(marks(&service.runner(MAIN), "two", "--cache-from type=gha").0, later);
    assert_ne!(marks(&service.runner(MAIN), "two", "--cache-from type=gha,scope=other").0[0], later[0]);
}

#[test]
fn an_evicted_or_damaged_layer_is_a_miss_and_is_mended() {
    if !can_build() {
        return;
    }
    let service = ActionsService::start();
    marks(&service.runner(MAIN), "one", BOTH);
    let mut state = service.state.lock();
    let mut layers = state.entries.iter_mut().filter(|entry| !entry.content.starts_with(b"{"));
    layers.next().unwrap().content[30] ^= 1;
    layers.for_each(|entry| entry.key = "evicted".into());
    drop(state);
    let (rebuilt, outcome) = marks(&service.runner(MAIN), "one", BOTH);
    assert!(outcome.stderr.contains("building without it"), "{}", outcome.stderr);
    assert_eq!(marks(&service.runner(MAIN), "one", "--cache-from type=gha").0, rebuilt);
}

#[test]
fn a_large_layer_goes_up_in_blocks() {
    if !can_build() {
        return;
    }
    let service = ActionsService::start();
    let dockerfile = "FROM base\nRUN head -c 17000000 /dev/urandom >/big\n";
    let sums = ["--cache-to type=gha,compression=uncompressed", "--cache-from type=gha"].map(|flags| {
        let runner = service.runner(MAIN);
        runner.build(dockerfile, &words(&format!("{flags} -o ../out"))).succeeds();
        runner.shell("md5sum <../out/big")
    });
    assert_eq!((&sums[0], service.server.requests("comp=block&").len()), (&sums[1], 2));
}

#[test]
fn without_a_token_it_warns_and_with_a_wrong_one_it_fails() {
    let outcome = sandbox().build("FROM scratch\n", &words(BOTH)).succeeds();
    assert_eq!(outcome.stderr.matches("it needs ACTIONS_RUNTIME_TOKEN").count(), 2, "{}", outcome.stderr);
    let service = ActionsService::start();
    let to = format!("type=gha,token=wrong,url_v2={}", service.server.url("/"));
    sandbox().build("FROM scratch\n", &["--cache-to", &to]).fails_with(&["401", "bad token"]);
    sandbox().build("FROM scratch\n", &["--cache-to", &format!("{to},ignore-error=true")]).succeeds();
}
