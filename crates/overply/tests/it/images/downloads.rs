//! What a fresh machine fetches from a registry cache, and what it does before its steps have ended.

use overply_image::{Digest, Image, Platform};
use overply_registry::{Client, Settings};
use overply_testkit::{Need, Registry, Unpacked, require, stdout_of};

use super::fixture::{open_sandbox, requests};
use crate::sandbox::{Outcome, Sandbox, can_build};

/// A registry with a base image, and jobs that start from an empty store.
struct Pipeline(Registry);

impl Pipeline {
    fn start() -> Option<Self> {
        if !can_build() || !require(&[Need::Registry, Need::Program("skopeo")]) {
            return None;
        }
        let (pipeline, sandbox) = (Self(Registry::start()), open_sandbox());
        let linked = "FROM base\nRUN mkdir -m 2775 /srv && ln -s srv /app";
        sandbox.build(linked, &["--push", "-t", &pipeline.name("base")]).succeeds();
        Some(pipeline)
    }

    fn name(&self, repository: &str) -> String {
        format!("{}/{repository}", self.0.address())
    }

    fn build(&self, job: &Sandbox, steps: &str, args: &[&str]) -> Outcome {
        let dockerfile = format!("FROM {}\n{steps}", self.name("base"));
        job.build(&dockerfile, &[&["--push", "-t", &self.name("app")], args].concat())
    }

    fn cached_build(&self, job: &Sandbox, steps: &str, args: &[&str]) -> Outcome {
        let cache = format!("type=registry,ref={}", self.name("cache"));
        self.build(job, steps, &[&["--cache-from", &cache, "--cache-to", &cache], args].concat()).succeeds()
    }

    fn image(&self, repository: &str) -> Image {
        let client = Client::new(Settings::from_variables(|_| None).unwrap());
        client.resolve(&self.name(repository).parse().unwrap(), &Platform::host()).unwrap().image
    }

    fn layers(&self) -> Vec<Digest> {
        self.image("app").layers().iter().map(|layer| layer.digest).collect()
    }

    /// Of the base image's layers, and of those of `app` that are not small.
    fn large_downloads(&self) -> usize {
        let (base, app) = (self.image("base"), self.image("app"));
        let large = app.layers().iter().filter(|layer| layer.size > 500_000);
        large.chain(base.layers()).map(|layer| requests(&self.0, "GET", layer.digest)).sum()
    }

    fn unpacked(&self) -> Unpacked {
        let directory = tempfile::tempdir().unwrap();
        let archive = directory.path().join("image.tar");
        let (from, to) =
            (format!("docker://{}", self.name("app")), format!("oci-archive:{}", archive.display()));
        stdout_of(std::process::Command::new("skopeo").args(["copy", "--src-tls-verify=false", &from, &to]));
        Unpacked::new(&archive)
    }
}

/// Each job is a new checkout, with new times.
fn job(source: &str) -> Sandbox {
    let job = open_sandbox();
    job.write("manifest", "the same in every job");
    job.write("empty", "");
    job.write("source", source);
    job
}

const ENDS_IN_COPIES: &str = "COPY manifest empty /app/
RUN cd /app && yes | head -c 2000000 | gzip -1 > tiny && seq 400000 > lib && mkdir old && seq 400000 > old/data
RUN mv /app/old /app/new && chown -R app /app/new
COPY --chown=app . /app/
WORKDIR /app/work
COPY source .
";

#[test]
fn steps_that_mount_nothing_fetch_no_layer_and_give_the_layers_of_a_cold_build() {
    let Some(pipeline) = Pipeline::start() else { return };
    let epoch = ["--build-arg", "SOURCE_DATE_EPOCH=5"];
    for (args, steps) in
        [(&[][..], ENDS_IN_COPIES.into()), (&epoch, ENDS_IN_COPIES.replace("--chown=app .", "."))]
    {
        pipeline.cached_build(&job("one"), &steps, args);
        // The second edit reads the cache that the first wrote without the layers.
        for source in ["two", "three"] {
            let (before, fresh) = (pipeline.large_downloads(), job(source));
            pipeline.cached_build(&fresh, &steps, args);
            assert_eq!(pipeline.large_downloads(), before, "{args:?} {source}");
            fresh.run(&["check"]).succeeds();
        }
        let (layers, image) = (pipeline.layers(), pipeline.unpacked());
        assert_eq!(image.read("srv/work/source"), "three");
        pipeline.build(&job("three"), &steps, args).succeeds();
        image.listing().assert_same(&pipeline.unpacked().listing());
        if !args.is_empty() {
            assert_eq!(pipeline.layers(), layers);
        }
    }
}

#[test]
fn a_step_that_was_executed_alone_is_cached_and_can_be_built_upon() {
    let Some(pipeline) = Pipeline::start() else { return };
    pipeline.cached_build(&job("one"), ENDS_IN_COPIES, &[]);
    let (fresh, cache) = (job("two"), format!("--cache-from=type=registry,ref={}", pipeline.name("cache")));
    pipeline.build(&fresh, ENDS_IN_COPIES, &[&cache]).succeeds();
    let first = pipeline.image("app").digest();
    pipeline.build(&fresh, ENDS_IN_COPIES, &[&cache]).succeeds();
    assert_eq!(pipeline.image("app").digest(), first);

    let check = "RUN [ $(cat source) = two ] && [ $(stat -c %u:%g /srv/source) = 1000:1000 ] && cmp /srv/lib /srv/new/data";
    pipeline.build(&fresh, &format!("{ENDS_IN_COPIES}{check}"), &[&cache]).succeeds();
}

#[test]
fn a_copy_over_a_large_cached_file_still_drops_it() {
    let Some(pipeline) = Pipeline::start() else { return };
    let steps = "RUN head -c 2000000 /dev/urandom > /large\nCOPY source /";
    pipeline.cached_build(&job("one"), steps, &[]);
    pipeline.cached_build(&job("two"), &format!("{steps}large"), &[]);
    assert_eq!(pipeline.unpacked().read("large"), "two");
    assert!(pipeline.image("app").layers()[2..].iter().all(|layer| layer.size < 1000));
}

#[test]
fn the_base_is_mounted_early_and_nothing_else_leaves_a_build_that_fails() {
    let Some(pipeline) = Pipeline::start() else { return };
    let steps = "RUN head -c 3000000 /dev/urandom > /secret\nRUN sleep 2 && false";
    pipeline.build(&job(""), steps, &[]).fails_with(&["exit code 1"]);
    let log = pipeline.0.log();
    let sent =
        |method: &str| log.lines().filter(|line| line.contains(&format!("\"{method} /v2/app/"))).count();
    assert_eq!([sent("POST"), sent("PUT"), sent("PATCH")], [2, 0, 0]);
    assert_eq!(
        log.lines().filter(|line| line.contains("\"POST /v2/app/") && line.contains("mount=")).count(),
        2
    );
}

#[test]
fn a_layer_that_is_compressed_early_has_the_same_digest_and_leaves_no_blob_if_it_is_rewritten() {
    if !can_build() {
        return;
    }
    let blobs = |last_step: &str| {
        let (sandbox, steps) = (open_sandbox(), "FROM base\nRUN mkdir /d && seq 900000 > /d/numbers");
        let args = ["--build-arg", "SOURCE_DATE_EPOCH=5"];
        let image = sandbox.build_and_unpack(&format!("{steps}\nRUN {last_step}"), &args);
        let sizes = sandbox.shell("find ../store/blobs -type f -size +1500k | wc -l");
        (image.manifest["layers"][1].clone(), sizes)
    };
    assert_eq!(blobs("sleep 2"), blobs("true"));
    assert_eq!(blobs("sleep 2 && chown -R 5 /d"), blobs("chown -R 5 /d"));
}

#[test]
fn many_copied_files_stay_packed_until_something_mounts_them() {
    if !can_build() {
        return;
    }
    for engine in ["overlay", "classic"] {
        let sandbox = Sandbox::new().with_env("OVERPLY_POOL", "off").with_env("OVERPLY_ENGINE", engine);
        sandbox.shell("mkdir d && cd d && seq 300 | split -l 1 && seq 99999 > large && ln large linked");
        let laid_out = || sandbox.shell("find ../store/data -name xaa | wc -l");
        let copy = "FROM base\nCOPY d /d\n";
        sandbox.build(copy, &["-t", "packed"]).succeeds();
        assert_eq!(laid_out(), "0\n");

        let moved = format!("{copy}RUN [ /d/large -ef /d/linked ] && mv /d /e && chown 5 /e/xaa");
        sandbox.build(&moved, &["-t", "moved"]).succeeds();
        let read = |image, directory: &str| {
            let script = format!("cd {directory} && cat xaa && tail -n 1 large && ls | wc -l");
            assert_eq!(
                sandbox.run(&["run", "--rm", image, "sh", "-c", &script]).succeeds().stdout,
                "1\n99999\n302\n"
            );
        };
        for _ in 0..2 {
            read("packed", "d");
            read("moved", "e");
            sandbox.run(&["check"]).succeeds();
            sandbox.run(&["prune", "-f"]).succeeds();
        }
    }
}
