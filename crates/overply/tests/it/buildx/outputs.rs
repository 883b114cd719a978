//! Outputs, caches and the metadata file.

use overply_testkit::{Docker, Need, Registry, Unpacked, require};
use serde_json::Value;

use super::{Builder, can_serve};
use crate::buildx_words::actions_service::{ActionsService, MAIN};
use crate::sandbox::Outcome;

const DOCKERFILE: &str =
    "FROM base\nRUN mkdir /d && seq 400000 >/d/f && ln /d/f /d/g && ln -s f /d/s && : >/d/e\n";

#[test]
fn every_output_has_the_image() {
    if !can_serve() || !require(&[Need::Registry, Need::Program("skopeo")]) {
        return;
    }
    let (registry, Builder { sandbox, server: _server }) = (Registry::start(), &Builder::start());
    let name = format!("{}/app:1", registry.address());
    let outputs = [
        "type=oci,dest=../oci.tar",
        "type=docker,dest=../docker.tar",
        "type=tar,dest=../files.tar",
        "../files",
    ];
    sandbox.buildx_build(DOCKERFILE, &outputs.map(|output| ["-o", output]).concat()).succeeds();
    let indexed =
        ["--build-arg=BUILDKIT_MULTI_PLATFORM=1", "-o", "../split", "-o", "type=oci,dest=../indexed.tar"];
    assert!(!sandbox.buildx_build(DOCKERFILE, &indexed).succeeds().stderr.contains("warning"));
    sandbox.shell(
        "test -f ../split/linux_*/d/f; tar -xOf ../indexed.tar index.json | grep -q 'manifests.*image.index'",
    );
    sandbox.buildx_build(DOCKERFILE, &["-o", "type=oci,tar=false,dest=../layout"]).succeeds();
    sandbox.buildx_build(DOCKERFILE, &["-t", &name, "--push", "--metadata-file", "../meta"]).succeeds();

    let image = Unpacked::new(&sandbox.path("oci.tar"));
    assert_eq!(image.read("d/g").lines().last(), Some("400000"));
    assert_eq!(Unpacked::new(&sandbox.path("layout")).config, image.config);
    sandbox.shell(
        "cd ..; mkdir untarred; tar -xf files.tar -C untarred; skopeo inspect docker-archive:docker.tar",
    );
    for files in ["files", "untarred"] {
        sandbox.shell(&format!(
            "cd ../{files}; diff -r --no-dereference . {}; test d/f -ef d/g",
            image.rootfs().display()
        ));
    }
    let metadata: Value = serde_json::from_str(&sandbox.shell("cat ../meta")).unwrap();
    let pushed = sandbox.shell(&format!(
        "skopeo inspect --raw --tls-verify=false docker://{name} | tee ../index | sha256sum"
    ));
    assert_eq!(metadata["containerimage.digest"], format!("sha256:{}", &pushed[..64]));
    assert_eq!(metadata["containerimage.descriptor"]["digest"], metadata["containerimage.digest"]);
    assert_eq!(metadata["image.name"], name);
    sandbox.shell("grep -q attestation-manifest ../index");
}

#[test]
fn every_kind_of_cache_outlives_the_builders_own() {
    if !can_serve() || !require(&[Need::Registry]) {
        return;
    }
    let (registry, github) = (Registry::start(), ActionsService::start());
    let Builder { sandbox, server: _server } = &Builder::start();
    let id = |flags: &str| {
        let flags = flags.replace("$R", registry.address()) + " -o ../out";
        let dockerfile = "FROM base\nRUN cat /proc/sys/kernel/random/uuid >/id\n";
        let mut command = sandbox.buildx_command(dockerfile, &Vec::from_iter(flags.split(' ')));
        Outcome::of(command.envs(github.variables(MAIN))).succeeds();
        sandbox.shell("cat ../out/id")
    };
    let first = id("--cache-to=type=local,dest=../cache --cache-to=type=gha,mode=max --cache-to=$R/cache \
                    --cache-to=type=inline -o type=registry,name=$R/app");
    for cache in ["type=local,src=../cache", "type=gha", "$R/cache", "$R/app", "$R/none"] {
        sandbox.buildx(&["prune", "-f"]).succeeds();
        assert_eq!(id(&format!("--cache-from={cache}")) == first, cache != "$R/none", "{cache}");
    }
}

#[test]
fn load_and_compose_put_images_into_docker() {
    if !can_serve() || !require(&[Need::Docker, Need::Program("docker-compose")]) {
        return;
    }
    let (docker, Builder { sandbox, server: _server }) = (Docker::start(), &Builder::start());
    let mut load = sandbox.buildx_command(DOCKERFILE, &["--load", "-t", "loaded", "--iidfile", "../id"]);
    Outcome::of(load.env("DOCKER_HOST", docker.host())).succeeds();
    assert_eq!(docker.run(&["inspect", "-f", "{{.Id}}", "loaded"]).trim(), sandbox.shell("cat ../id"));

    // Compose demands a version of buildx, and conda-forge's build states none.
    let buildx = overply_testkit::find_program("docker-buildx").unwrap();
    let plugin = format!(
        "#!/bin/sh\n[ $1 = docker-cli-plugin-metadata ] || exec {} \"$@\"\n{0} $1 | sed 's/v0.0.0+unknown/v0.34.0/'\n",
        buildx.display()
    );
    sandbox.write("../client/cli-plugins/docker-buildx", plugin);
    sandbox.shell("chmod +x ../client/cli-plugins/docker-buildx");
    let services = serde_json::json!({ "name": "shop", "services": {
        "lower": { "build": { "context": ".", "additional_contexts": { "base": (sandbox.base)().context() } } },
        "upper": { "build": {
            "dockerfile_inline": "FROM lower\nRUN tail -n1 /d/f >/last\n",
            "additional_contexts": { "lower": "service:lower" },
        }},
    }});
    sandbox.write("compose.yaml", services.to_string());
    Outcome::of(sandbox.client("docker-compose").env("DOCKER_HOST", docker.host()).arg("build")).succeeds();
    assert_eq!(docker.unpack("shop-upper").read("last"), "400000\n");
}
