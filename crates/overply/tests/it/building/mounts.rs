//! What RUN can have mounted, and that none of it stays.

use std::process::Command;

use overply_testkit::{BaseImage, Need, require};

use crate::sandbox::{Sandbox, can_build};

#[test]
fn a_secret_reaches_the_step_and_nothing_else() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new().with_env("OVERPLY_POOL", "off").with_env("FROM_ENV", "swordfish-2");
    std::fs::write(sandbox.path("token"), "swordfish-1\n").unwrap();
    let dockerfile = "FROM base\nUSER 9\nRUN --mount=type=secret,id=a,uid=9 --mount=type=secret,id=b,env=B \
                      --mount=type=secret,id=optional echo $(cat /run/secrets/*) ${#B} $B\n";
    let args = [
        "--secret",
        "id=a,src=../token",
        "--secret",
        "id=b,env=FROM_ENV",
        "--cache-to",
        "type=local,dest=../cache",
    ];
    assert_eq!(sandbox.build_events(dockerfile, &args).printed(), ["*** 11 ***"]);
    assert_eq!(sandbox.shell("grep -rl swordfish ../store ../cache || true"), "");
    std::fs::write(sandbox.path("token"), "changed").unwrap();
    assert!(sandbox.build_events(dockerfile, &args).ran().is_empty());
    assert!(!sandbox.build_and_unpack(dockerfile, &args).rootfs().join("run/secrets").exists());
}

#[test]
fn a_secret_that_is_not_given_is_an_empty_variable() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM base\nRUN --mount=type=secret,id=absent,env=TOKEN set -u; echo \"<$TOKEN>\"\n";
    assert_eq!(Sandbox::new().build_events(dockerfile, &[]).printed(), ["<>"]);
}

#[test]
fn a_step_can_have_more_shared_memory() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM base\nUSER 9\nRUN --mount=type=tmpfs,target=/dev/shm,size=1g \
                      touch /dev/shm/a && echo $(($(stat -fc '%b*%S' /dev/shm) >> 20))\n";
    assert_eq!(Sandbox::new().build_events(dockerfile, &[]).printed(), ["1024"]);
}

#[test]
fn a_cache_mount_lasts_until_the_cache_is_turned_off() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let dockerfile = "FROM base\nARG N\nRUN --mount=type=cache,target=/c,uid=4,mode=750 \
                      echo $N >> /c/log; echo $(stat -c %u:%a /c) $(cat /c/log)\n";
    let printed = |args: &[&str]| sandbox.build_events(dockerfile, args).printed().join("");
    assert_eq!(printed(&["--build-arg", "N=1"]), "4:750 1");
    assert_eq!(printed(&["--build-arg", "N=2"]), "4:750 1 2");
    assert_eq!(printed(&["--build-arg", "N=3", "--no-cache"]), "4:750 3");
    let filled = "FROM base\nRUN --mount=type=cache,target=/c,from=base,source=/etc,ro ls /c/passwd; ! touch /c/x 2>&-\n";
    assert_eq!(sandbox.build_events(filled, &[]).printed(), ["/c/passwd"]);
}

#[test]
fn sharing_modes_decide_who_sees_a_busy_cache() {
    if !can_build() {
        return;
    }
    let build = |sharing: &str, script: &str| {
        let stage = |name| {
            format!(
                "FROM base AS {name}\nRUN --mount=type=cache,target=/c,sharing={sharing} \
                                    --mount=type=cache,target=/meet me={name}; {script}; touch /{name}\n"
            )
        };
        let dockerfile = format!("{}{}COPY --from=a /a /\n", stage("a"), stage("b"));
        let mut lines: Vec<String> =
            Sandbox::new().build_events(&dockerfile, &[]).printed().into_iter().map(Into::into).collect();
        lines.sort();
        lines
    };
    let together = "touch /c/$me /meet/$me; timeout 60 sh -c 'until [ -e /meet/a -a -e /meet/b ]; do sleep 0.02; done'; echo $(ls /c)";
    assert_eq!(build("shared", together), ["a b", "a b"]);
    assert_eq!(build("private", together), ["a", "b"]);
    assert_eq!(
        build("locked", "mkdir /c/busy && sleep 0.2 && rmdir /c/busy && echo alone"),
        ["alone", "alone"]
    );
}

#[test]
fn a_bind_mount_shows_the_context_as_copy_would_and_is_part_of_the_key() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        "mkdir src; echo 1 > src/a; touch src/ignored; echo src/ignored > .dockerignore; chown -R 44 src",
    );
    let dockerfile = "FROM base\nRUN --mount=source=src,target=/s,rw --mount=source=src/a,target=/file \
                      echo $(ls /s) $(stat -c %u /s/a) $(cat /file); rm /s/a; ! echo 2>&- > /file\n";
    assert_eq!(sandbox.build_events(dockerfile, &[]).printed(), ["a 0 1"]);
    sandbox.write("src/ignored", "no matter");
    assert!(sandbox.build_events(dockerfile, &[]).ran().is_empty());
    sandbox.shell("echo 2 >> src/a");
    let rebuilt = sandbox.build_events(dockerfile, &[]);
    assert_eq!((rebuilt.printed(), rebuilt.misses()), (vec!["a 0 1 2"], vec!["./src/a changed its content"]));
}

#[test]
fn a_step_can_use_ssh_keys_without_seeing_them() {
    if !can_build() || !require(&["ssh-agent", "ssh-add", "ssh-keygen"].map(Need::Program)) {
        return;
    }
    let mut sandbox = Sandbox::new();
    sandbox.base = || BaseImage::with_programs(&["ssh-add"]);
    let key = sandbox.path("key");
    overply_testkit::stdout_of(
        Command::new("ssh-keygen").args(["-t", "ed25519", "-N", "", "-C", "note", "-f"]).arg(&key),
    );
    let dockerfile = "FROM base\nUSER 9\nRUN --mount=type=ssh,uid=9,required ssh-add -L\n";
    sandbox.build(dockerfile, &[]).fails_with(&["SSH agent \"default\"", "--ssh default"]);
    let events = sandbox.build_events(dockerfile, &["--ssh", "default=../key"]);
    assert_eq!(events.printed(), [std::fs::read_to_string(key.with_extension("pub")).unwrap().trim()]);
}

#[test]
fn network_flags_and_scripts_reach_the_container() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM base\nRUN grep -w db /etc/hosts\nRUN <<EOF\n#!/bin/sh\nls /sys/class/net\nEOF\n";
    let events = Sandbox::new().build_events(dockerfile, &["--add-host", "db:10.1.2.3", "--network", "none"]);
    assert_eq!(events.printed(), ["10.1.2.3\tdb", "lo"]);
}

#[test]
fn an_added_host_overrides_the_machines_and_only_its_name_is_part_of_the_key() {
    if !can_build() {
        return;
    }
    let (sandbox, dockerfile) =
        (Sandbox::new(), "FROM base\nRUN grep -E '^[^#]*\\slocalhost(\\s|$)' /etc/hosts\n");
    let build = |host: &str| sandbox.build_events(dockerfile, &["--add-host", host]);
    assert_eq!(build("localhost:10.1.2.3").printed(), ["10.1.2.3\tlocalhost"]);
    assert!(build("localhost:10.4.5.6").ran().is_empty());
    assert_eq!(build("db:10.4.5.6").misses(), ["the instruction's list of added hosts changed"]);
}

#[test]
fn a_secret_from_an_unset_variable_is_empty_with_a_warning_unless_it_is_required() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM base\nRUN --mount=type=secret,id=x wc -c < /run/secrets/x\n";
    let events = Sandbox::new().build_events(dockerfile, &["--secret", "id=x,env=UNSET"]);
    assert_eq!((events.printed(), events.named("warning").count()), (vec!["0"], 1));
    let (sandbox, required) =
        (Sandbox::new().with_env("SET", "text"), dockerfile.replace("id=x", "id=x,required"));
    sandbox.build(&required, &["--secret", "id=x,env=SET"]).succeeds();
    sandbox.build(&required, &["--secret", "id=x,env=UNSET"]).fails_with(&[
        "requires the secret",
        "UNSET",
        ":2:",
    ]);
}

#[test]
fn what_a_cache_mount_starts_with_is_part_of_the_key() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let dockerfile = "FROM scratch AS stage\nCOPY a /\nFROM base\n\
                      RUN --mount=type=cache,from=stage,target=/s --mount=type=cache,from=named,target=/n cat /s/a /n/b\n";
    for (a, b) in [("1", "1"), ("2", "1"), ("2", "3")] {
        sandbox.shell(&format!("mkdir -p named; echo {a} > a; echo {b} > named/b"));
        assert_eq!(sandbox.build_events(dockerfile, &["--build-context", "named=named"]).printed(), [a, b]);
    }
}

#[test]
fn a_step_that_runs_sees_the_present_times_of_a_bind_mount() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let dockerfile = "FROM base\nARG N\nRUN --mount=target=/s stat -c %Y /s/a\n";
    for time in ["1000", "2000"] {
        sandbox.shell(&format!("touch -d @{time} a"));
        assert_eq!(
            sandbox.build_events(dockerfile, &["--build-arg", &format!("N={time}")]).printed(),
            [time]
        );
    }
}

#[test]
fn the_host_name_can_be_given_and_is_part_of_the_key() {
    if !can_build() {
        return;
    }
    let (sandbox, dockerfile) = (Sandbox::new(), "FROM base\nRUN hostname\n");
    assert_eq!(sandbox.build_events(dockerfile, &[]).printed(), ["buildkitsandbox"]);
    let events = sandbox.build_events(dockerfile, &["--build-arg", "BUILDKIT_SANDBOX_HOSTNAME=box"]);
    assert_eq!((events.printed(), events.named("warning").count()), (vec!["box"], 0));
}
