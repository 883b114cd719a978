//! Which stages run, and when.

use crate::sandbox::{Sandbox, can_build};

#[test]
fn only_the_stages_that_the_target_needs_run_and_a_common_start_runs_once() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM base AS a\nRUN echo common\nFROM base AS b\nRUN echo common\nCOPY --from=a /etc/group /g\n\
                      FROM nowhere.invalid/unused\nRUN false\n";
    let events = Sandbox::new().build_events(dockerfile, &["--target", "b", "--no-cache"]);
    assert_eq!(events.printed(), ["common"]);
}

#[test]
fn a_failure_stops_the_other_stages() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM base AS slow\nRUN sleep 1000\nFROM base\nRUN exit 3\nCOPY --from=slow /x /\n";
    Sandbox::new().build(dockerfile, &[]).fails_with(&["exit code 3", "Dockerfile:4:1"]);
}

#[test]
fn a_stored_image_is_a_base_with_its_triggers_and_history() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox
        .build("FROM base\nRUN echo parent > /log\nONBUILD RUN echo trigger >> /log\n", &["-t", "parent:1"])
        .succeeds();
    let image = sandbox.build_and_unpack("FROM parent:1\nRUN echo child >> /log\n", &["--label", "a=b"]);
    assert_eq!(image.read("log"), "parent\ntrigger\nchild\n");
    assert_eq!(image.config["config"]["Labels"]["a"], "b");
    let history = image.config["history"].as_array().unwrap();
    assert_eq!(history.iter().filter(|entry| entry["empty_layer"] != true).count(), image.layers().len());
}

#[test]
fn each_platform_gets_its_own_files_and_shares_a_native_stage() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM --platform=$BUILDPLATFORM base AS tools\nRUN echo once\nARG TARGETARCH\nRUN echo $TARGETARCH > /arch\n\
                      FROM scratch\nCOPY --from=tools /arch /\n";
    let (sandbox, args) = (Sandbox::new(), ["--platform", "linux/s390x,linux/arm/v7"]);
    assert_eq!(sandbox.build_events(dockerfile, &args).printed(), ["once"]);
    let files = sandbox.build_files(dockerfile, &args);
    assert_eq!(["linux_s390x/arch", "linux_arm_v7/arch"].map(|path| files.read(path)), ["s390x\n", "arm\n"]);
}
