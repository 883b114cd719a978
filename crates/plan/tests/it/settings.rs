use overply_plan::Op;
use serde_json::json;

use crate::{assert_refused, last_op, planned};

#[test]
fn configuration_and_history() {
    let source = r#"FROM base
LABEL a=1 "b c"="d e"
EXPOSE 80 53/UDP 7000-7001 127.0.0.1:1:2
VOLUME ["/data"]
STOPSIGNAL SIGRTMIN+3
SHELL ["/bin/sh", "-ec"]
HEALTHCHECK --interval=1m30s --timeout=0.5s --retries=2 CMD test -e /ok
ENTRYPOINT exec "$0"
USER app
WORKDIR /srv/
WORKDIR ../x
ONBUILD RUN true
"#;
    let stage = planned(source, &[]).stages.remove(0);
    let expected = json!({
        "User": "app",
        "ExposedPorts": {"2/tcp": {}, "53/udp": {}, "7000/tcp": {}, "7001/tcp": {}, "80/tcp": {}},
        "Env": ["PATH=/bin"],
        "Entrypoint": ["/bin/sh", "-ec", "exec \"$0\""],
        "Volumes": {"/data": {}},
        "WorkingDir": "/x",
        "Labels": {"a": "1", "b c": "d e"},
        "StopSignal": "SIGRTMIN+3",
        "Healthcheck": {
            "Test": ["CMD-SHELL", "test -e /ok"], "Interval": 90_000_000_000_i64, "Timeout": 500_000_000, "Retries": 2
        },
        "OnBuild": ["RUN true"],
        "Shell": ["/bin/sh", "-ec"],
    });
    assert_eq!(serde_json::to_value(&stage.config.config).unwrap(), expected);
    let history: Vec<_> = stage.steps.iter().filter_map(|step| step.created_by.as_deref()).collect();
    assert!(history[5].ends_with("Interval:1m30s Timeout:500ms StartPeriod:0s StartInterval:0s Retries:2}"));
    assert_eq!(
        history[6..],
        [r#"ENTRYPOINT ["/bin/sh" "-ec" "exec \"$0\""]"#, "USER app", "WORKDIR /srv/", "WORKDIR /x"]
    );
    assert_eq!(stage.steps[8].op, Op::Workdir { path: "/srv".to_owned(), user: "app".to_owned() });
}

#[test]
fn variables_have_buildkits_scopes() {
    let source = "ARG G=global\nARG H=hidden\nFROM base AS a\nENV a=1 x=env\nENV a=2 b=$a h=$H\n\
                  ARG G GIVEN=default x=arg NONE\nRUN one\nFROM a\nRUN two\n";
    let plan = planned(source, &[("GIVEN", "outside"), ("http_proxy", "p")]);
    assert_eq!(plan.stages[1].config.config.env, ["PATH=/bin", "a=2", "x=env", "b=1", "h="]);
    for (stage, x) in plan.stages.iter().zip(["x=arg", "x=env"]) {
        let Op::Run(run) = &stage.steps.last().unwrap().op else { panic!() };
        assert_eq!(run.env, ["PATH=/bin", "a=2", x, "b=1", "h=", "G=global", "GIVEN=outside"]);
        assert_eq!(run.proxy_env, ["HTTP_PROXY=p", "http_proxy=p"]);
    }
    let history = plan.stages[0].steps[3].created_by.as_deref();
    assert_eq!(history, Some("RUN |4 G=global GIVEN=outside x=arg NONE= /bin/sh -c one # buildkit"));
}

#[test]
fn entrypoint_keeps_only_this_stages_cmd() {
    let cmd = |source| planned(source, &[]).stages.pop().unwrap().config.config.cmd;
    assert_eq!(cmd("FROM base\nCMD [\"a\"]\nENTRYPOINT e"), ["a"]);
    assert!(cmd("FROM base AS a\nCMD [\"a\"]\nFROM a\nENTRYPOINT e").is_empty());
    assert_eq!(last_op("WORKDIR /"), Op::Config);
}

#[test]
fn bad_values_are_marked() {
    assert_refused("EXPOSE 80 70000", "70000", "not a valid port");
    assert_refused("STOPSIGNAL SIGNOPE", "SIGNOPE", "not a signal");
    assert_refused("HEALTHCHECK --interval=5 CMD x", "--interval=5", "a duration");
    assert_refused("VOLUME $NONE", "$NONE", "empty");
    assert_refused("ENV a=${B:?needed}", "${B:?needed}", "B: needed");
}
