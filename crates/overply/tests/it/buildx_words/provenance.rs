//! `--provenance` and `--attest`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use overply_image::Digest;
use overply_testkit::{HttpReply, HttpServer, Unpacked};
use serde_json::{Value, json};

use super::{Hub, sandbox};

/// The statement about the only image of `app`, once its place in the index has been checked.
fn statement(hub: &Hub) -> Value {
    let index = hub.json("app/manifests/latest");
    let [image, entry] = &index["manifests"].as_array().unwrap()[..] else { panic!("{index}") };
    assert_eq!(entry["platform"], json!({"os": "unknown", "architecture": "unknown"}));
    assert_eq!(entry["annotations"]["vnd.docker.reference.type"], "attestation-manifest");
    assert_eq!(entry["annotations"]["vnd.docker.reference.digest"], image["digest"]);
    let manifest = hub.follow("app", entry);
    assert!(
        manifest["subject"]["digest"] == image["digest"]
            || hub.follow("app", &manifest["config"])["os"] == "unknown"
    );
    let statement = hub.follow("app", &manifest["layers"][0]);
    assert_eq!(statement["predicateType"], manifest["layers"][0]["annotations"]["in-toto.io/predicate-type"]);
    assert_eq!(statement["subject"][0]["digest"]["sha256"], image["digest"].as_str().unwrap()[7..]);
    statement
}

#[test]
fn a_statement_names_what_was_used_and_no_secret() {
    let Some(hub) = Hub::start() else { return };
    hub.build(&sandbox(), "FROM base\n", "--push -t $R/parent --attest type=provenance").succeeds();
    let server = HttpServer::start(|_| HttpReply::new(200, "content"));
    let dockerfile = format!(
        "FROM $R/parent AS private\nARG TOKEN\nRUN --mount=type=secret,id=key true\n\
         FROM $R/parent\nARG VERSION\nCOPY --from=private /bin/sh /copy\nADD http://me:hush1@{}/file?key=hush2 /\n",
        server.address()
    );
    let sandbox = sandbox().with_env("KEY", "hush3");
    let flags = "--push -t $R/app --secret id=key,env=KEY --build-arg TOKEN=hush4 --build-arg VERSION=7";
    hub.build(&sandbox, &dockerfile, flags).succeeds();
    assert!(hub.json("app/manifests/latest")["manifests"].is_null(), "none unless it is asked for");
    let image = hub.digest("app/manifests/latest");

    // The base is in the store by now, and is still named as the registry knows it.
    hub.build(
        &sandbox,
        &dockerfile,
        &format!("{flags} --provenance mode=max,builder-id=ci --metadata-file ../meta"),
    )
    .succeeds();
    assert!(sandbox.shell("cat ../meta").contains(&hub.digest("app/manifests/latest")));
    assert_eq!(hub.json("app/manifests/latest")["manifests"][0]["digest"], image);
    let detailed = statement(&hub);
    let (definition, run) = (&detailed["predicate"]["buildDefinition"], &detailed["predicate"]["runDetails"]);
    let dependencies = definition["resolvedDependencies"].as_array().unwrap();
    let digest_of =
        |part| &dependencies.iter().find(|it| it["uri"].as_str().unwrap().contains(part)).unwrap()["digest"];
    assert_eq!(
        digest_of("/parent@latest?platform=linux%2F")["sha256"],
        hub.digest("parent/manifests/latest")[7..]
    );
    assert_eq!(
        (dependencies.len(), &digest_of("/file")["sha256"]),
        (2, &json!(Digest::of(b"content").hex()))
    );
    let request = &definition["externalParameters"]["request"];
    assert_eq!(request["args"], json!({"build-arg:TOKEN": "***", "build-arg:VERSION": "7"}));
    assert_eq!((&request["secrets"][0]["id"], &run["builder"]["id"]), (&json!("key"), &json!("ci")));
    let source = run["metadata"]["buildkit_metadata"]["source"]["infos"][0]["data"].as_str().unwrap();
    let source = String::from_utf8(STANDARD.decode(source).unwrap()).unwrap();
    assert!(
        source.contains("ARG VERSION") && !format!("{source}{detailed}").contains("hush"),
        "{source}{detailed}"
    );

    hub.build(&sandbox, &dockerfile, &format!("{flags} --provenance=true -o type=image,oci-artifact=false"))
        .succeeds();
    let brief = statement(&hub).to_string();
    assert!(!["hush", "VERSION", "infos", "/var/tmp"].iter().any(|part| brief.contains(part)), "{brief}");
    hub.run(&super::sandbox(), "run --rm --network none $R/app cat /file").succeeds();
}

#[test]
fn an_archive_gets_one_only_on_request_and_the_store_says_that_it_keeps_none() {
    let Some(hub) = Hub::start() else { return };
    let sandbox = sandbox();
    let statements = |provenance: &str| {
        hub.build(&sandbox, "FROM base\n", &format!("{provenance} -o type=oci,dest=../image.tar")).succeeds();
        Unpacked::new(&sandbox.path("image.tar"));
        sandbox.shell("grep -ac in-toto.io/Statement ../image.tar || true")
    };
    assert_eq!(statements("--attest type=provenance,inline-only=true"), "0\n");
    assert_eq!(statements("--attest type=provenance,disabled=true --attest type=sbom,disabled=true"), "0\n");
    assert_eq!(statements("--provenance=mode=min --sbom=false"), "1\n");
    sandbox.run(&["load", "-i", "../image.tar"]).succeeds();
    assert!(
        hub.build(&sandbox, "FROM base\n", "--provenance=true")
            .succeeds()
            .stderr
            .contains("keeps no provenance")
    );
}
