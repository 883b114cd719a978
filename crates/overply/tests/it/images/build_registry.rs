//! `build` with a registry at either end, and with a running Docker.

use overply_image::{Compression, Digest, Image, Platform};
use overply_registry::{Client, Settings};
use overply_testkit::{BaseImage, Docker, Need, Registry, Unpacked, require};

use super::fixture::{count, foreign_image, image, load, open_sandbox, requests, tags};
use crate::sandbox::Sandbox;

fn publish(name: &str, images: &[&Image]) {
    let sandbox = open_sandbox();
    load(&sandbox, &[name], images);
    sandbox.run(&["push", name]).succeeds();
}

/// The image at `name`, and the digest that the name points to.
fn published(name: &str, platform: &Platform) -> (Image, Digest) {
    let client = Client::new(Settings::from_variables(|_| None).unwrap());
    let found = client.resolve(&name.parse().unwrap(), platform).unwrap();
    (found.image, found.digest)
}

fn built_files(sandbox: &Sandbox, dockerfile: &str, args: &[&str]) -> String {
    sandbox.build(dockerfile, &[args, &["-o", "type=local,dest=out"]].concat()).succeeds();
    sandbox.shell("echo $(ls out); rm -r out").trim().to_owned()
}

#[test]
fn a_base_is_pulled_once_and_again_on_request() {
    if !require(&[Need::Registry, Need::BaseImage]) {
        return;
    }
    let (registry, sandbox) = (Registry::start(), open_sandbox());
    let name = format!("{}/base:1", registry.address());
    let dockerfile = format!("FROM {name}\nCOPY own /\n");
    sandbox.write("own", "");
    sandbox.build(&dockerfile, &[]).fails_with(&["base:1", "not found"]);
    let old = image(&["a"]);
    publish(&name, &[&old]);
    assert_eq!(built_files(&sandbox, &dockerfile, &[]), "a own");
    publish(&name, &[&image(&["a", "b"])]);
    assert_eq!(built_files(&sandbox, &dockerfile, &[]), "a own");
    assert_eq!(built_files(&sandbox, &dockerfile, &["--pull"]), "a b own");
    assert_eq!(built_files(&sandbox, &dockerfile, &[]), "a b own");
    assert_eq!(built_files(&sandbox, &format!("FROM {name}@{}\nCOPY own /\n", old.digest()), &[]), "a own");
    assert_eq!(requests(&registry, "GET", old.layers()[0].digest), 1);

    // The name goes back to an image whose steps are all in the cache.
    publish(&name, &[&old]);
    sandbox.build(&dockerfile, &["--pull"]).succeeds();
    assert_eq!(built_files(&sandbox, &dockerfile, &[]), "a own");
}

#[test]
fn every_compression_is_pushed_and_the_base_is_mounted() {
    if !require(&[Need::Registry, Need::BaseImage, Need::Umoci, Need::Program("skopeo")]) {
        return;
    }
    let (registry, sandbox, base) = (Registry::start(), open_sandbox(), image(&["a"]));
    let name = |rest: &str| format!("{}/{rest}", registry.address());
    publish(&name("base"), &[&base]);
    let dockerfile = format!("FROM {}\nCOPY own /\n", name("base"));
    sandbox.write("own", "mine");
    sandbox.build(&dockerfile, &["--push"]).fails_with(&["-t"]);
    for compression in [Compression::Gzip, Compression::Zstd, Compression::Uncompressed] {
        // Only the first build pulls the base, and each pushes to a new repository.
        let target = name(&compression.to_string());
        let output = format!("type=registry,name={target},compression={compression}");
        sandbox.build(&dockerfile, &["-o", &output]).succeeds();
        let (pushed, _) = published(&target, &Platform::host());
        assert_eq!(pushed.layers()[0].digest, base.layers()[0].digest);
        assert_eq!(pushed.layers()[1].media_type, compression.media_type());
        sandbox.shell(&format!(
            "skopeo --insecure-policy copy -q --src-tls-verify=false --dest-decompress docker://{target} dir:plain
             skopeo --insecure-policy copy -q dir:plain oci:{compression}:latest"
        ));
        assert_eq!(Unpacked::new(&sandbox.context().join(compression.to_string())).read("own"), "mine");
    }
    assert_eq!(requests(&registry, "PUT", base.layers()[0].digest), 1);
}

#[test]
fn dockers_media_types_are_pushed_on_request_also_from_the_store() {
    if !require(&[Need::Registry, Need::BaseImage, Need::Program("skopeo")]) {
        return;
    }
    let (registry, sandbox) = (Registry::start(), open_sandbox());
    let name = |rest: &str| format!("{}/{rest}", registry.address());
    publish(&name("base"), &[&image(&["a"]), &foreign_image(&["b"])]);
    sandbox.write("own", "");
    let dockerfile = format!("FROM {}\nCOPY own /\n", name("base"));
    let platforms = format!("--platform={},linux/s390x", Platform::host());
    for kind in ["registry", "image"] {
        let output = format!("type={kind},name={},oci-mediatypes=false", name(kind));
        sandbox.build(&dockerfile, &[&platforms, "-o", &output]).succeeds();
        if kind == "image" {
            sandbox.run(&["push", &name(kind)]).succeeds();
        }
        let list = sandbox.shell(&format!("skopeo inspect --raw --tls-verify=false docker://{}", name(kind)));
        assert!(
            list.contains("vnd.docker.distribution.manifest.list.v2+json") && !list.contains("vnd.oci"),
            "{list}"
        );
        let manifest = published(&name(kind), &Platform::host()).0.manifest().clone();
        assert_eq!(
            [&manifest.media_type, &manifest.config.media_type, &manifest.layers[1].media_type],
            [
                "application/vnd.docker.distribution.manifest.v2+json",
                "application/vnd.docker.container.image.v1+json",
                "application/vnd.docker.image.rootfs.diff.tar.gzip"
            ]
        );
        assert!(manifest.layers[0].media_type.starts_with("application/vnd.docker.image.rootfs.diff.tar"));
    }
}

#[test]
fn several_platforms_are_pushed_as_one_index_under_every_name() {
    if !require(&[Need::Registry, Need::BaseImage]) {
        return;
    }
    let (registry, sandbox) = (Registry::start(), open_sandbox());
    let name = |rest: &str| format!("{}/{rest}", registry.address());
    let bases = [&image(&["a"]), &foreign_image(&["b"])];
    publish(&name("base"), &bases);
    sandbox.write("own", "");
    let dockerfile = format!("FROM {}\nARG TARGETARCH\nCOPY own /$TARGETARCH\n", name("base"));
    let platforms = format!("{},linux/s390x", Platform::host());
    let (one, two) = (name("app:1"), name("app:2"));
    let args = ["--platform", &platforms, "--push", "-t", &one, "-t", &two, "--metadata-file", "meta.json"];
    sandbox.build(&dockerfile, &args).succeeds();
    let metadata: serde_json::Value = serde_json::from_str(&sandbox.shell("cat meta.json")).unwrap();
    for (base, tag) in bases.into_iter().zip([&one, &two]) {
        let (pushed, index) = published(tag, &base.platform());
        assert_eq!((pushed.platform(), pushed.diff_ids()[0]), (base.platform(), base.diff_ids()[0]));
        assert_eq!(metadata["containerimage.digest"], index.to_string());
    }
    assert_eq!(tags(&sandbox, &[&name("base")]).len(), 2);
    let copy = format!("FROM scratch\nCOPY --from={one} / /\n");
    assert_eq!(built_files(&sandbox, &copy, &["--platform", "linux/s390x"]), "b s390x");
}

#[test]
fn a_build_that_changes_no_file_fetches_no_layer() {
    if !require(&[Need::Registry, Need::BaseImage]) {
        return;
    }
    let (registry, sandbox, base) = (Registry::start(), open_sandbox(), image(&["a"]));
    let name = |rest: &str| format!("{}/{rest}", registry.address());
    publish(&name("base"), &[&base]);
    let dockerfile = format!("FROM {}\nLABEL stage=live\n", name("base"));
    sandbox.build(&dockerfile, &["-o", "type=registry", "-t", &name("app")]).succeeds();
    assert_eq!(published(&name("app"), &Platform::host()).0.config().config.labels["stage"], "live");
    assert_eq!(
        (requests(&registry, "GET", base.layers()[0].digest), count(&sandbox, "data/snapshots")),
        (0, 0)
    );
}

#[test]
fn images_go_to_docker_and_come_back() {
    if !require(&[Need::Docker, Need::BaseImage]) {
        return;
    }
    let docker = Docker::start();
    let sandbox = Sandbox::new().with_env("DOCKER_HOST", &docker.host());
    load(&sandbox, &["app:1"], &[&image(&["older"])]);
    sandbox.build("FROM base\nRUN echo built >/note\nCMD cat /note\n", &["--load", "-t", "app:1"]).succeeds();
    assert_eq!(docker.run(&["run", "--rm", "--network", "none", "app:1"]).trim(), "built");
    assert_eq!(sandbox.run(&["run", "--rm", "app:1"]).succeeds().stdout, "built\n");

    let (other, archive) = (open_sandbox(), sandbox.path("docker.tar"));
    let archive = archive.to_str().unwrap();
    docker.run(&["save", "-o", archive, "app:1"]);
    other.run(&["load", "-i", archive]).succeeds();
    assert_eq!(other.run(&["run", "--rm", "app:1"]).succeeds().stdout, "built\n");
    assert_eq!(other.run(&["images", "-q"]).stdout.trim(), docker.run(&["images", "-q", "app:1"]).trim());
    other.run(&["load", "-i", BaseImage::busybox().archive().to_str().unwrap()]).succeeds();
    other.run(&["save", "-o", archive, "app", "base"]).succeeds();
    assert_eq!(docker.run(&["load", "-i", archive]).matches("Loaded image: ").count(), 2);
}

#[test]
fn a_pushed_name_does_not_go_on_meaning_an_older_image() {
    if !require(&[Need::Registry, Need::BaseImage]) {
        return;
    }
    let (registry, sandbox) = (Registry::start(), open_sandbox());
    let [known, other] = ["known", "other"].map(|tag| format!("{}/app:{tag}", registry.address()));
    load(&sandbox, &[&known], &[&image(&["old"])]);
    sandbox.write("new", "");
    sandbox.build("FROM scratch\nCOPY new /\n", &["--push", "-t", &known, "-t", &other]).succeeds();
    assert_eq!(tags(&sandbox, &[]), [&*known]);
    assert_eq!(built_files(&sandbox, &format!("FROM {known}\n"), &[]), "new");
}

#[test]
fn platforms_that_are_pulled_at_once_share_their_name() {
    if !require(&[Need::Registry]) {
        return;
    }
    let registry = Registry::start();
    let name = format!("{}/both:1", registry.address());
    publish(&name, &[&image(&["a"]), &foreign_image(&["b"])]);
    for _ in 0..4 {
        let sandbox = open_sandbox();
        std::thread::scope(|scope| {
            scope.spawn(|| sandbox.run(&["pull", &name]).succeeds());
            sandbox.run(&["pull", "--platform", "linux/s390x", &name]).succeeds();
        });
        assert_eq!(tags(&sandbox, &[]), [&*name, &*name]);
    }
}
