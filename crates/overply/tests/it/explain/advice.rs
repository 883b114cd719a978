//! Following the advice saves the bytes that it names.

use serde_json::{Value, json};

use super::fixture::report;
use crate::sandbox::{Sandbox, can_build};

const CACHE: &str = "/usr/local/share/.cache/yarn";

/// The report on `body`, layered as Docker would.
fn explained(sandbox: &Sandbox, body: &str) -> Value {
    let arguments = ["--layers=keep", "-o", "type=oci,dest=../image.tar"];
    sandbox.build(&format!("FROM base\n{body}\n"), &arguments).succeeds();
    report(sandbox, "oci-archive:../image.tar")
}

#[test]
fn each_fix_saves_its_bytes() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("yes | head -c 300000 >data; chmod 644 data");
    let make = "yes | head -c 300000";
    let fill = format!("mkdir -p {CACHE} /app && {make} >{CACHE}/a");
    let install = format!("cp {CACHE}/a /app/a");
    let mount = format!("--mount=type=cache,target={CACHE}");
    for (before, cause, advice, after) in [
        ("COPY data /a\nRUN mv /a /b".into(), "moved", "final place", "COPY data /b".into()),
        (
            "COPY data /a\nRUN chown 7 /a".into(),
            "metadata_only",
            "--chown",
            "COPY --chown=7:0 data /a".into(),
        ),
        (
            "COPY data /a\nRUN chmod 700 /a".into(),
            "metadata_only",
            "--chmod",
            "COPY --chmod=700 data /a".into(),
        ),
        (format!("RUN {make} >/a\nRUN rm /a"), "deleted", "in the RUN", format!("RUN {make} >/a && rm /a")),
        (
            format!("RUN {make} >/a\nRUN echo >>/a"),
            "overwritten",
            "join",
            format!("RUN {make} >/a && echo >>/a"),
        ),
        ("COPY data /a\nRUN cp /a /b".into(), "duplicated", "symlink", "COPY data /a\nRUN ln -s a /b".into()),
        (
            format!("RUN {fill}\nRUN {install}"),
            "cache",
            &*mount,
            format!("RUN {mount} {fill}\nRUN {mount} {install}"),
        ),
        (
            format!("RUN {fill}\nRUN {install} && rm -r {CACHE}"),
            "deleted",
            &mount,
            format!("RUN {mount} {fill}\nRUN {mount} {install}"),
        ),
        (format!("COPY data {CACHE}/\nCOPY data /a"), "cache", "Leave /usr/local", "COPY data /a".to_owned()),
    ] {
        let [before, after] = [before, after].map(|body: String| explained(&sandbox, &body));
        let finding = &before["findings"][0];
        assert!(
            finding["cause"] == cause && finding["fix"].as_str().unwrap().contains(advice),
            "{finding:#}"
        );
        let saved = before["bytes"].as_u64().unwrap() - after["bytes"].as_u64().unwrap();
        assert_eq!(
            (json!(saved), &after["dead_bytes"]),
            (finding["bytes"].clone(), &json!(0)),
            "{finding:#}"
        );
        let survives = matches!(cause, "cache" | "duplicated");
        assert_eq!(before["hidden_bytes"], if survives { 0 } else { saved }, "{finding:#}");
    }
}

#[test]
fn a_cache_in_use_is_live() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let fill = "RUN mkdir -p /go/pkg/mod && echo a >/go/pkg/mod/a";
    for (rest, dead) in [
        ("", 2),
        (" && ln /go/pkg/mod/a /z", 0),
        (" && ln -s ../go/pkg/mod /bin/z", 0),
        ("\nCMD go run .", 0),
    ] {
        assert_eq!(explained(&sandbox, &format!("{fill}{rest}"))["dead_bytes"], dead, "{rest}");
    }
}

#[test]
fn what_only_another_base_would_save_comes_last() {
    if !can_build() {
        return;
    }
    let body = "RUN seq 9000 >/base\nCMD sh\nRUN seq 9 >/own\nRUN rm /base /own";
    let report = explained(&Sandbox::new(), body);
    let findings = report["findings"].as_array().unwrap();
    let summary = |finding: &Value| json!([finding["paths"][0]["path"], finding["in_base"]]);
    assert_eq!(Value::from_iter(findings.iter().map(summary)), json!([["/own", false], ["/base", true]]));
}
