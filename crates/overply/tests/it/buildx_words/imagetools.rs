//! `imagetools create` and `inspect`.

use serde_json::{Value, json};

use super::{Hub, sandbox};

fn architectures(index: &Value) -> Vec<&str> {
    let entries = index["manifests"].as_array().unwrap().iter();
    entries.map(|entry| entry["platform"]["architecture"].as_str().unwrap()).collect()
}

#[test]
fn the_platforms_of_separate_jobs_are_joined() {
    let (Some(hub), Some(other)) = (Hub::start(), Hub::start()) else { return };
    let (job, dockerfile) = (sandbox(), "FROM scratch\nARG TARGETARCH\nWORKDIR /$TARGETARCH\n");
    hub.build(&job, dockerfile, "--platform linux/amd64 --push -t $R/app:amd --provenance=true").succeeds();
    hub.build(&job, dockerfile, "--platform linux/arm64 --push -t $R/part:arm").succeeds();
    hub.build(&job, dockerfile, "--platform linux/s390x --push -t $R/part:s390x").succeeds();
    let sandbox = sandbox();
    let create = |rest: &str| hub.run(&sandbox, &format!("buildx imagetools create {rest}"));
    let sources = format!("{} $R/part:arm $R/part:arm", hub.digest("app/manifests/amd"));

    let planned = create(&format!("--dry-run -t $R/app:1 {sources}")).succeeds().json();
    assert_eq!(
        (architectures(&planned), hub.bytes("app/manifests/1")),
        (vec!["amd64", "unknown", "arm64"], None)
    );
    create(&format!("-t $R/app:1 {sources}")).succeeds();
    assert_eq!(hub.json("app/manifests/1"), planned);
    create("-t $R/app:1 --append --annotation index:a=b $R/part:s390x").succeeds();
    let index = hub.json("app/manifests/1");
    assert_eq!((architectures(&index).len(), &index["annotations"]), (4, &json!({"a": "b"})));
    let some = create("--dry-run --platform linux/amd64 $R/app:1").succeeds().json();
    assert_eq!(architectures(&some), ["amd64", "unknown"]);

    // A copy keeps its digest, in another registry too.
    create(&other.fill("-t $R/copy ").replace("/copy ", "/copy $R/app:1")).succeeds();
    assert_eq!(other.digest("copy/manifests/latest"), hub.digest("app/manifests/1"));
    other.run(&job, "pull --platform linux/s390x $R/copy").succeeds();
    create("-t $R/lone --prefer-index=false $R/part:arm").succeeds();
    assert_eq!(hub.digest("lone/manifests/latest"), hub.digest("part/manifests/arm"));

    create("-t $R/app:1 $R/part:arm $R/part:missing").fails_with(&["part:missing", "not found"]);
    create("-t $R/app:1 --annotation a=b $R/part:arm").fails_with(&["index:"]);
    create("-t $R/app:1 --platform linux/riscv64 $R/part:arm").fails_with(&["platforms"]);
    let inspect =
        |rest: &str| hub.run(&sandbox, &format!("imagetools inspect $R/app:1 {rest}")).succeeds().stdout;
    assert_eq!(Some(inspect("--raw").into_bytes()), hub.bytes("app/manifests/1"));
    let (text, digest) = (inspect(""), hub.digest("app/manifests/1"));
    assert!(
        text.contains(&format!("\nDigest:    {digest}\n")) && text.contains("Platform:    linux/s390x"),
        "{text}"
    );
    assert_eq!(inspect("--format {{.Manifest.Digest}}").trim(), digest);
    let all: Value = serde_json::from_str(&inspect("--format json")).unwrap();
    assert_eq!(all["image"]["linux/arm64"]["config"]["WorkingDir"], "/arm64");
    assert!(all["Provenance"]["linux/amd64"]["SLSA"]["buildDefinition"].is_object(), "{all}");
    let lone = hub.run(&sandbox, "imagetools inspect $R/part:arm --format {{.Image.Architecture}}");
    assert_eq!(lone.succeeds().stdout, "arm64\n");
    assert!(!sandbox.store().exists());
}
