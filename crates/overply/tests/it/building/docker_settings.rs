//! What Docker's client reads from its environment and from `config.json`.

use crate::sandbox::{Sandbox, can_build};

#[test]
fn the_default_platform_applies_unless_one_is_given() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new().with_env("DOCKER_DEFAULT_PLATFORM", "linux/s390x");
    let dockerfile = "FROM scratch\nLABEL a=b\n";
    assert_eq!(sandbox.build_events(dockerfile, &[]).image()["platform"], "linux/s390x");
    assert_eq!(
        sandbox.build_events(dockerfile, &["--platform", "linux/arm64", "-t", "app"]).image()["platform"],
        "linux/arm64"
    );
    sandbox.run(&["run", "--rm", "--pull", "never", "app", "true"]).fails_with(&["linux/s390x"]);
    let sandbox = Sandbox::new().with_env("DOCKER_DEFAULT_PLATFORM", "not/a/real/platform");
    sandbox.run(&["pull", "127.0.0.1:1/image"]).fails_with(&["DOCKER_DEFAULT_PLATFORM"]);
}

#[test]
fn proxies_reach_steps_and_containers_but_not_the_image() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new().with_env("DOCKER_CONFIG", "docker");
    sandbox.write(
        "docker/config.json",
        r#"{"proxies": {"default": {"httpProxy": "http://proxy.test", "noProxy": "a"}}}"#,
    );
    let show = "echo $http_proxy $HTTP_PROXY $NO_PROXY";
    let events = sandbox
        .build_events(&format!("FROM base\nRUN {show}\n"), &["-t", "app", "--build-arg", "NO_PROXY=b"]);
    assert_eq!(
        (events.printed(), events.named("warning").count()),
        (vec!["http://proxy.test http://proxy.test b"], 0)
    );
    let shown = sandbox.run(&["run", "--rm", "-e", "NO_PROXY=c", "app", "sh", "-c", show]).succeeds().stdout;
    assert_eq!(shown.trim(), "http://proxy.test http://proxy.test c");
    assert!(!sandbox.run(&["history", "--no-trunc", "app"]).succeeds().stdout.contains("proxy.test"));

    sandbox.write("docker/config.json", "{");
    let outcome = sandbox.run(&["run", "--rm", "app", "sh", "-c", show]).succeeds();
    assert!(outcome.stdout.trim().is_empty() && outcome.stderr.contains("config.json"), "{}", outcome.stderr);
}
