//! The image before `lint --fix` and the image after it.

use std::collections::BTreeSet;
use std::fs;

use overply_testkit::{BaseImage, Docker, Need, require};

use super::project;
use crate::sandbox::{Outcome, Sandbox, can_build};

/// Each gets a rewrite that leaves no finding. `/old` stands for files of the base image, which lint cannot see.
const BODIES: [&str; 9] = [
    "WORKDIR /app\nCOPY src .\nRUN chown -R app:staff /app",
    "COPY src /old\nRUN chown -R app /old",
    "COPY src /a/s\nCOPY tool /a/t/\nRUN chown -R app /a && chmod -R 750 /a && touch /a/new",
    "COPY tool /opt/bin/\nRUN chmod +x /opt/bin/tool",
    "COPY src /tmp/src\nRUN mv /tmp/src /app && touch /app/new",
    "COPY src /stage\nRUN mv /stage /app && chown -R 7:8 /app",
    "COPY src /code\nRUN mkdir /a && mv /code/* /a/",
    "COPY ./ /code\nRUN mkdir /a && mv /code/src/* /a/ && mv /code/tool /a",
    "COPY src /code\nRUN mv /code/lib /moved",
];

fn varied_project() -> Sandbox {
    let sandbox = project("");
    sandbox.write("tool", vec![1; 1_000_000]);
    sandbox.write(".dockerignore", "Dockerfile\n**/*.log\n");
    sandbox.shell(
        "cd src; mkdir -m 700 empty; touch .hidden lib/.hidden a.log 'a b'; chmod 400 lib/1.rs
         ln -s lib/2.rs near; ln -s /etc/passwd far; ln -s nowhere lib/dangling",
    );
    sandbox
}

fn before_and_after(sandbox: &Sandbox, body: &str) -> [String; 2] {
    let before = format!("FROM base\nRUN mkdir -p /old/lib && touch /old/lib/kept\n{body}\n");
    let path = sandbox.write("Dockerfile", &before);
    let outcome = sandbox.run(&["lint", "--fix", "--fail-on=note"]).succeeds();
    assert!(outcome.stderr.contains("rewrite"), "{body}\n{outcome:?}");
    let after = fs::read_to_string(&path).unwrap();
    sandbox.run(&["lint", "--fix", "--fail-on=note"]).succeeds();
    assert_eq!(fs::read_to_string(path).unwrap(), after);
    [before, after]
}

#[test]
fn overply_builds_the_same_image() {
    if !can_build() {
        return;
    }
    let sandbox = varied_project();
    for body in BODIES {
        let texts = before_and_after(&sandbox, body);
        let [before, after] = texts.each_ref().map(|text| sandbox.build_and_unpack(text, &[]).listing());
        assert_eq!(after.differences(&before), "", "{}", texts[1]);
    }
}

#[test]
fn docker_builds_the_same_image() {
    if !require(&[Need::Docker, Need::BaseImage]) {
        return;
    }
    const LIST: &str = "RUN mkdir /list && find / -xdev ! -path '/list*' ! -path /etc/hosts ! -path /etc/resolv.conf \
                        -exec stat -c '%N %A %u:%g' {} + | sort >/list/all\nFROM scratch\nCOPY --from=0 /list /\n";
    let (sandbox, docker) = (varied_project(), Docker::start());
    docker.load(&BaseImage::busybox().archive());
    let listing = |text: String| {
        sandbox.write("Dockerfile", text + LIST);
        let mut build = docker.command();
        Outcome::of(
            build.args(["build", "--network=host", "-o", "../list", "."]).current_dir(sandbox.context()),
        )
        .succeeds();
        fs::read_to_string(sandbox.path("list/all")).unwrap()
    };
    // The Docker of Debian 12 has no `COPY --exclude`.
    for body in &BODIES[..6] {
        let [before, after] = before_and_after(&sandbox, body).map(listing);
        assert!(before.lines().count() > 120);
        let [before, after] = [&before, &after].map(|text| text.lines().collect::<BTreeSet<_>>());
        assert_eq!(Vec::from_iter(before.symmetric_difference(&after)), [&""; 0], "{body}");
    }
}
