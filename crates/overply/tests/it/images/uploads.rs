//! What a build sends on: only what has changed.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use overply_testkit::{Docker, Need, Unpacked, require};

use crate::sandbox::{ENGINES, Outcome, Sandbox, can_build};

const MEGABYTE: u64 = 1_000_000;

/// Jobs with an empty store each, which share a cache.
struct Jobs {
    shared: Sandbox,
    engine: &'static str,
}

impl Jobs {
    fn new(engine: &'static str) -> Self {
        Self { shared: Sandbox::new(), engine }
    }

    /// The image, the bytes that the cache gained, and the log.
    fn build(
        &self,
        dockerfile: &str,
        source: &str,
        options: &str,
        args: &[&str],
    ) -> (Unpacked, u64, Outcome) {
        let job = Sandbox::new().with_env("OVERPLY_ENGINE", self.engine).with_env("OVERPLY_POOL", "off");
        job.write("source", source);
        let (cache, before) = (self.shared.path("cache"), self.blobs());
        let (from, to) = (
            format!("type=local,src={}", cache.display()),
            format!("type=local,dest={}{options}", cache.display()),
        );
        let mut command = job.build_command(dockerfile);
        command
            .args(["--cache-from", &from, "--cache-to", &to, "-o", "type=oci,dest=../image.tar"])
            .args(args);
        let outcome = Outcome::of(command.arg(".")).succeeds();
        let gained = self
            .blobs()
            .into_iter()
            .filter(|(name, _)| !before.contains_key(name))
            .map(|(_, size)| size)
            .sum();
        (Unpacked::new(&job.path("image.tar")), gained, outcome)
    }

    fn blobs(&self) -> BTreeMap<std::ffi::OsString, u64> {
        let entries =
            std::fs::read_dir(self.shared.path("cache/blobs/sha256")).into_iter().flatten().flatten();
        entries.map(|entry| (entry.file_name(), entry.metadata().unwrap().len())).collect()
    }
}

const DEPENDENCIES: &str = "FROM base
RUN mkdir -p /app/lib /junk && cd /app/lib && for n in a b c; do head -c 1000000 /dev/urandom > $n; done \
    && ln a linked && head -c 2000000 /dev/urandom > /junk/dead && md5sum a b c linked /junk/dead > /sums
COPY source /app/
";

#[test]
fn a_cache_holds_folded_bytes_once_and_restores_every_step() {
    let folded = format!("{DEPENDENCIES}RUN mv /app /srv && chown -R 5:6 /srv && rm -r /junk");
    for engine in ENGINES.into_iter().filter(|_| can_build()) {
        let jobs = Jobs::new(engine);
        let (first, gained, _) = jobs.build(&folded, "one", "", &[]);
        // Copy-up parts the two names of one file, unless mv has copied them already.
        assert_eq!(gained / MEGABYTE, if engine == "classic" { 5 } else { 6 }, "{engine}");

        let (second, gained, _) = jobs.build(&folded, "two", "", &[]);
        assert_eq!(second.manifest["layers"][1], first.manifest["layers"][1], "{engine}");
        assert!(gained < 20_000, "{engine}: {gained}");

        let (later, _, _) = jobs.build(&format!("{folded}\nRUN cp /srv/source /seen"), "two", "", &[]);
        assert_eq!(later.manifest["layers"][1], first.manifest["layers"][1], "{engine}");
        later.listing().without(&["seen"]).assert_same(&second.listing());

        let check = "RUN cd /app/lib && md5sum -c /sums && [ a -ef linked ] && [ $(stat -c %u a) = 0 ]";
        let (earlier, _, _) = jobs.build(&format!("{DEPENDENCIES}{check}"), "two", "", &[]);
        assert_eq!(earlier.read("sums"), first.read("sums"), "{engine}");
        assert!(earlier.listing().node("app/lib/a").xattrs.is_empty());
    }
}

/// The two copies differ only in a fraction of a second, which a cache does not keep.
#[test]
fn a_cached_layer_does_not_hide_a_file_that_is_folded_beneath_it() {
    if !can_build() {
        return;
    }
    let jobs = Jobs::new("overlay");
    jobs.shared.shell("touch -d @5.1 one; touch -d @5.2 two");
    let times = format!("times={}", jobs.shared.context().display());
    let steps = "FROM base
COPY --from=times one /file
RUN head -c 2000000 /dev/urandom > /large
COPY --from=times two /file
COPY source /
";
    let (first, _, _) = jobs.build(steps, "", "", &["--build-context", &times]);
    let (second, _, _) =
        jobs.build(&format!("{steps}RUN mv /large /file"), "", "", &["--build-context", &times]);
    assert_eq!(second.listing().node("file").kind, first.listing().node("large").kind);
    assert_eq!(second.manifest["layers"][4], first.manifest["layers"][4]);
}

#[test]
fn clamped_and_squashed_layers_are_not_cached_twice() {
    for args in
        [&["--squash"][..], &["--build-arg", "SOURCE_DATE_EPOCH=5"]].into_iter().filter(|_| can_build())
    {
        let jobs = Jobs::new("overlay");
        let (first, gained, _) = jobs.build(DEPENDENCIES, "one", "", args);
        assert_eq!(gained / MEGABYTE, 5, "{args:?}");
        let (second, _, _) = jobs.build(DEPENDENCIES, "two", "", args);
        second.listing().without(&["app/source"]).assert_same(&first.listing().without(&["app/source"]));
    }
}

const MOUNT: &str = "FROM base
COPY source /
USER 7
RUN --mount=type=cache,target=/c,uid=7 cd /c && { [ -e large ] || head -c 2000000 /dev/urandom > large; } \
    && cat seen /source > /tmp/seen; cp /tmp/seen seen; ls > /tmp/names; rm -f only-*; touch only-$(cat /source); \
    cat /source > same && touch -t 200101010000 same
";

#[test]
fn cache_mounts_travel_when_asked_and_upload_only_their_changes() {
    if !can_build() {
        return;
    }
    let jobs = Jobs::new("overlay");
    let job = |source, options| jobs.build(MOUNT, source, options, &[]);
    assert!(job("0", "").1 < MEGABYTE);
    assert_eq!(job("a", ",mounts=true").1 / MEGABYTE, 2);
    let (image, gained, _) = job("b", ",mounts=true");
    assert_eq!(image.read("tmp/seen"), "ab");
    assert!(gained < 20_000, "{gained}");

    let (_, _, cached) = job("b", ",mounts=true");
    assert!(!cached.stderr.contains("restore the cache mount"), "{}", cached.stderr);
    let show = MOUNT.replace("cd /c &&", "cd /c && cp same /tmp/ &&");
    let (image, _, _) = jobs.build(&show, "c", ",mounts=true", &[]);
    assert_eq!(
        ["seen", "names", "same"].map(|name| image.read(&format!("tmp/{name}"))),
        ["abc", "large\nonly-b\nsame\nseen\n", "b"]
    );
    assert_eq!(jobs.build(MOUNT, "d", "", &["--no-cache"]).0.read("tmp/seen"), "d");
}

/// Passes connections on to Docker, and counts the bytes that go there.
fn counting_relay(listener: UnixListener, docker: String) -> Arc<AtomicUsize> {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, counter) = (UnixStream::connect(&docker).unwrap(), counter.clone());
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(count @ 1..) = client.read(&mut buffer) {
                    counter.fetch_add(count, Ordering::SeqCst);
                    server.write_all(&buffer[..count]).unwrap();
                }
            });
        }
    });
    sent
}

#[test]
fn docker_gets_only_the_layers_that_it_lacks() {
    if !can_build() || !require(&[Need::Docker]) {
        return;
    }
    let (docker, sandbox) = (Docker::start(), Sandbox::new());
    let socket = sandbox.path("relay");
    let sent = counting_relay(UnixListener::bind(&socket).unwrap(), docker.host().replace("unix://", ""));
    let sandbox = sandbox.with_env("DOCKER_HOST", &format!("unix://{}", socket.display()));
    let load = |source: &str| {
        sandbox.write("source", source);
        sandbox.build(DEPENDENCIES, &["-t", "app", "--load"]).succeeds();
        assert_eq!(docker.unpack("app").read("app/source"), source);
        sent.swap(0, Ordering::SeqCst) as u64
    };
    assert!(load("one") > 5 * MEGABYTE);
    assert!(load("one") < 20_000);
    assert!(load("two") < 40_000);
    docker.run(&["image", "prune", "--all", "--force"]);
    assert!(load("two") > 5 * MEGABYTE);
}
