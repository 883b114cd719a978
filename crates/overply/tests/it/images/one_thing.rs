//! What `run` and FROM see of a built image is what they see of it after `save` and `load`.

use overply_testkit::{BaseImage, Need, require};

use crate::sandbox::{ENGINES, Sandbox, can_build};

const DOCKERFILE: &str = "FROM base
COPY . /src
RUN mkdir /made && cd /made && echo 1 > one && ln one linked && ln one left && echo 2 > open && : > empty \
    && ln -s one symlink && touch -d 2001-01-01 one && setfacl -m u:7:rw open && setfacl -d -m u:7:rwx . \
    && chmod 777 / && chown 7 /
RUN setfacl -m u:7:r /etc/passwd && mv /made/left /src/ && mv /src/directory /moved && chown -R 5 /moved
RUN getfacl -pn /made/open /etc/passwd | grep -c user:7: | grep -qx 2
";

const LOOK: &str = "stat -c '%a %u' /; getfacl -Rpns /made /etc/passwd; cat /made/o*; cksum /moved/*; \
    find /made /src -samefile /made/one | sort; \
    find /made /moved /src /etc/passwd ! -type d | sort | xargs stat -c '%n %F %a %u %s %y'; \
    stat -c '%n %a %u %y' /made /moved /src";

fn sandbox(engine: &str) -> Sandbox {
    let mut sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine).with_env("OVERPLY_POOL", "off");
    sandbox.base = || BaseImage::with_programs(&["setfacl", "getfacl", "stat", "find", "cksum", "ssh-agent"]);
    sandbox.write("directory/large", "x".repeat(300_000));
    sandbox
}

/// Gives what all three saw.
fn look_here_and_elsewhere(sandbox: &Sandbox) -> String {
    let here = sandbox.run(&["run", "--rm", "app", "sh", "-c", LOOK]).succeeds().stdout;
    let from =
        format!("FROM app AS look\nRUN ({LOOK}) > /tmp/seen\nFROM scratch\nCOPY --from=look /tmp/seen /");
    sandbox.build(&from, &["-o", "../out"]).succeeds();
    assert_eq!(sandbox.shell("cat ../out/seen"), here);
    sandbox.run(&["check"]).succeeds();

    sandbox.run(&["save", "-o", "../app.tar", "app"]).succeeds();
    sandbox.run(&["--store", "../elsewhere", "load", "-i", "../app.tar"]).succeeds();
    let there =
        sandbox.run(&["--store", "../elsewhere", "run", "--rm", "app", "sh", "-c", LOOK]).succeeds().stdout;
    assert_eq!(here, there);
    here
}

fn can_run() -> bool {
    can_build() && require(&[Need::Program("setfacl"), Need::Program("ssh-agent")])
}

#[test]
fn the_root_acls_times_and_links_are_those_of_the_layers() {
    for engine in ENGINES.into_iter().filter(|_| can_run()) {
        let sandbox = sandbox(engine);
        sandbox.build(DOCKERFILE, &["-t", "app"]).succeeds();
        let seen = look_here_and_elsewhere(&sandbox);
        assert!(
            seen.starts_with("755 0\n1\n2\n") && seen.contains("\n/made/linked\n/made/one\n/etc"),
            "{engine}: {seen}"
        );

        sandbox.build(DOCKERFILE, &["-t", "app", "--build-arg", "SOURCE_DATE_EPOCH=1700000000"]).succeeds();
        assert!(look_here_and_elsewhere(&sandbox).contains(" 2 2023-11-14 22:13:20.000000000 "), "{engine}");
    }
}

#[test]
fn a_socket_that_a_step_leaves_is_not_in_the_image() {
    for engine in ENGINES.into_iter().filter(|_| can_run()) {
        let sandbox = sandbox(engine);
        let socket = "RUN ssh-agent -a /made/socket && kill -9 -1\nRUN test -S /made/socket";
        sandbox.build(&format!("{DOCKERFILE}{socket}"), &["-t", "app"]).succeeds();
        assert!(!look_here_and_elsewhere(&sandbox).contains("socket"), "{engine}");
    }
}
