//! Annotations, and the options of `--output`.

use overply_testkit::{Need, Registry, RegistryOptions, Unpacked, require};
use serde_json::{Value, json};

use super::{Hub, sandbox, words};
use crate::sandbox::can_build;

const EMPTY: &str = "FROM scratch\n";

#[test]
fn annotations_reach_their_places() {
    let Some(hub) = Hub::start() else { return };
    let sandbox = sandbox();
    let flags = "--platform linux/amd64,linux/arm64 --annotation Team=a=b --annotation index,manifest-descriptor:x=y \
                 -o type=registry,name=$R/app,annotation[linux/arm64].arm=1";
    hub.build(&sandbox, "FROM scratch\nWORKDIR /a\n", flags).succeeds();
    let index = hub.json("app/manifests/latest");
    assert_eq!([&index["annotations"], &index["manifests"][1]["annotations"]], [&json!({"x": "y"}); 2]);
    let of = |number: usize| hub.follow("app", &index["manifests"][number])["annotations"].take();
    assert_eq!([of(0), of(1)], [json!({"Team": "a=b"}), json!({"Team": "a=b", "arm": "1"})]);

    hub.build(&sandbox, "FROM base\nWORKDIR /a\n", "--annotation a=b -t $R/stored").succeeds();
    hub.run(&sandbox, "push $R/stored").succeeds();
    assert_eq!(hub.json("stored/manifests/latest")["annotations"], json!({"a": "b"}));
    assert_eq!(hub.run(&sandbox, "run --rm --network none $R/stored pwd").succeeds().stdout, "/a\n");

    hub.build(&sandbox, EMPTY, "--annotation index-descriptor:a=b -o type=oci,tar=false,dest=../layout")
        .succeeds();
    let top: Value = serde_json::from_str(&sandbox.shell("cat ../layout/index.json")).unwrap();
    assert_eq!(top["manifests"][0]["annotations"], json!({"a": "b"}));
    assert!(
        hub.build(&sandbox, EMPTY, "--annotation index:a=b").succeeds().stderr.contains("the store keeps no")
    );
}

#[test]
fn a_push_by_digest_moves_no_tag() {
    let Some(hub) = Hub::start() else { return };
    let sandbox = sandbox();
    hub.build(&sandbox, "FROM base\n", "-t $R/app").succeeds();
    let before = hub.run(&sandbox, "inspect $R/app").succeeds().json()[0]["Id"].take();
    let flags =
        "-o type=image,name=$R/app,push-by-digest=true,name-canonical=true --push --metadata-file ../meta";
    hub.build(&sandbox, "FROM base\nWORKDIR /a\n", flags).succeeds();
    let metadata: Value = serde_json::from_str(&sandbox.shell("cat ../meta")).unwrap();
    let digest = metadata["containerimage.digest"].as_str().unwrap();
    assert_eq!(hub.digest(&format!("app/manifests/{digest}")), digest);
    assert_eq!(
        (hub.bytes("app/manifests/latest"), &metadata["image.name"]),
        (None, &json!(hub.fill("$R/app")))
    );
    assert_eq!(hub.run(&sandbox, "inspect $R/app").json()[0]["Id"], before);

    hub.build(&sandbox, "FROM base\nWORKDIR /a\n", "-o type=image,name=local,name-canonical=true").succeeds();
    sandbox.run(&["inspect", "local", &format!("local@{digest}")]).succeeds();
}

#[test]
fn a_level_changes_own_layers_and_force_those_of_the_base() {
    let Some(hub) = Hub::start() else { return };
    let sandbox = sandbox();
    let dockerfile = "FROM base\nRUN seq 100000 >/numbers\n";
    let unpacked = |options: &str| {
        sandbox.build(dockerfile, &["-o", &format!("type=oci,dest=../image.tar,{options}")]).succeeds();
        Unpacked::new(&sandbox.path("image.tar"))
    };
    let [stored, small] = ["compression-level=0", "compression-level=9"].map(unpacked);
    let size = |image: &Unpacked| image.manifest["layers"][1]["size"].as_u64().unwrap();
    assert!(size(&stored) > 2 * size(&small) && stored.config == small.config);
    assert_eq!(stored.manifest["layers"][0], small.manifest["layers"][0]);
    let plain = unpacked("compression=uncompressed,force-compression=true");
    assert_eq!(plain.manifest["layers"][0]["digest"], plain.config["rootfs"]["diff_ids"][0]);

    let zstd = "compression=zstd,compression-level=7,force-compression=true";
    let flags = format!("-o type=registry,name=$R/app,{zstd} --cache-to type=registry,ref=$R/cache,{zstd}");
    hub.build(&sandbox, dockerfile, &flags).succeeds();
    let layers = hub.json("app/manifests/latest")["layers"].take();
    assert_eq!(layers.to_string().matches("tar+zstd").count(), 2);
    assert_eq!(hub.json("cache/manifests/latest")["layers"], json!([layers[1]]));
    assert_eq!(
        hub.run(&super::sandbox(), "run --rm --network none $R/app tail -1 /numbers").succeeds().stdout,
        "100000\n"
    );
}

#[test]
fn only_an_insecure_output_or_cache_accepts_an_unknown_certificate() {
    if !(can_build() && require(&[Need::Registry])) {
        return;
    }
    let hub = Hub(Registry::start_with(RegistryOptions { tls: true, ..RegistryOptions::default() }));
    let (sandbox, dockerfile) = (sandbox(), "FROM scratch\nWORKDIR /a\n");
    let cache = "type=registry,ref=$R/cache,registry.insecure=true";
    let push = format!("-o type=registry,name=$R/app,registry.insecure=true --cache-to {cache}");
    hub.build(&sandbox, dockerfile, &push).succeeds();
    assert!(
        !hub.build(&sandbox, dockerfile, &format!("--cache-from {cache}"))
            .succeeds()
            .stderr
            .contains("warning")
    );
    hub.build(&sandbox, dockerfile, &format!("{push} -o type=registry,name=$R/other"))
        .fails_with(&["no trusted TLS"]);
}

#[test]
fn one_platform_can_get_its_own_directory() {
    let sandbox = sandbox();
    let flags = "--platform linux/arm64 -o type=local,dest=../out,platform-split=true";
    sandbox.build("FROM scratch\nWORKDIR /a\n", &words(flags)).succeeds();
    assert!(sandbox.path("out/linux_arm64/a").is_dir());
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let sandbox = sandbox();
    for (flags, reason) in [
        ("-o type=image,compression-level=10", "from 0 to 9 for gzip"),
        ("-o type=image,compression=estargz", "estargz"),
        ("-o type=image,name=a:1,push-by-digest=true", "without a tag"),
        ("-o type=oci,dest=x,push-by-digest=true", "\"push-by-digest\" is not supported"),
        ("-o type=image,oci-mediatypes=false --annotation index:a=b", "oci-mediatypes=false"),
        ("-o type=image,oci-mediatypes=false --provenance=true", "--provenance=false"),
        ("--annotation manifest[linux/mips]:a=b", "a platform that is not built"),
        ("--annotation layer:a=b", "\"layer\" is not"),
        ("--sbom=true", "SBOM"),
        ("--attest type=sbom,generator=scanner", "SBOM"),
        ("--attest type=other", "\"other\" is not supported"),
        ("--provenance version=v0.2", "only v1"),
        ("--cache-to type=gha,version=1", "only version 2"),
        ("--cache-to type=s3", "\"s3\" is not supported"),
    ] {
        sandbox.build(EMPTY, &words(flags)).fails_with(&[reason]);
    }
}
