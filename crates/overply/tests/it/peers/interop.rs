//! Docker loads and runs what Overply builds, and sees the tree that umoci sees.

use overply_testkit::{BaseImage, Docker, Kind, Need, Unpacked, require};

use crate::sandbox::{Sandbox, can_build};

const CONTEXT: &str = "mkdir -p lib/deep/er data stale
    seq 300000 > lib/deep/er/numbers; echo hello > lib/greeting; ln lib/greeting lib/twin; ln -s greeting lib/link
    seq 200000 > data/table; echo old > stale/file";

/// Each thing that the engine records in a form that a layer cannot hold.
const DOCKERFILE: &str = r#"FROM base
COPY . /src
RUN mkdir /opt && mv /src/lib /opt/ && chown -R app:staff /src/data && rm /bin/vi
RUN mv /opt/lib/deep /opt/deeper && rm -r /src/stale && mkdir /src/stale && echo 200001 >> /src/data/table
ENV GREETING=/opt/lib/link
USER app
WORKDIR /opt/deeper
ENTRYPOINT ["sh", "-c", "cat $GREETING; id -un; tail -qn1 er/numbers $0"]
CMD ["/src/data/table"]
"#;

/// What Docker puts into every container.
const CONTAINERS_OWN: [&str; 6] =
    [".dockerenv", "dev", "etc/hostname", "etc/hosts", "etc/mtab", "etc/resolv.conf"];

#[test]
fn docker_runs_a_built_image_and_umoci_unpacks_the_same_tree() {
    if !can_build() || !require(&[Need::Docker]) {
        return;
    }
    let docker = Docker::start();
    let mut sandbox = Sandbox::new();
    sandbox.base = || BaseImage::with_programs(&["mv"]);
    sandbox.shell(CONTEXT);
    let archive = sandbox.path("image.tar");

    for (name, kind, flags) in [
        ("pruned", "oci", &[][..]),
        ("kept", "docker", &["--layers", "keep"]),
        ("squashed", "oci", &["--squash"]),
    ] {
        let output = format!("type={kind},dest={}", archive.display());
        sandbox.build(DOCKERFILE, &[flags, &["-t", name, "-o", &output]].concat()).succeeds();
        assert_eq!(
            docker.load(&archive).lines().last(),
            Some(format!("Loaded image: {name}:latest").as_str())
        );
        assert_eq!(
            docker.run(&["run", "--network=none", "--name", name, name]),
            "hello\napp\n300000\n200001\n"
        );

        let unpacked = Unpacked::new(&archive).listing().without(&CONTAINERS_OWN);
        docker.files_of(name).without(&CONTAINERS_OWN).assert_same(&unpacked);
        assert_eq!((unpacked.node("src/data/table").uid, unpacked.node("src/data").gid), (1000, 50));
        assert_eq!(unpacked.node("src/stale").kind, Kind::Directory);
        for gone in ["src/lib", "opt/lib/deep", "src/stale/file", "bin/vi"] {
            assert!(!unpacked.nodes.contains_key(std::path::Path::new(gone)), "{name} still has {gone}");
        }
    }
}
