use overply_plan::{
    BindMount, CacheMount, Input, Mount, MountOwner, Network, Op, RunOp, SecretMount, Sharing, SshMount,
    TmpfsMount,
};

use crate::{assert_refused, last_op};

fn run(body: &str) -> RunOp {
    let Op::Run(run) = last_op(body) else { panic!("not a RUN") };
    run
}

#[test]
fn heredocs_become_a_command_a_script_or_shell_input() {
    assert_eq!(run("RUN <<-EOF\n\techo $a\n\tEOF\n").argv, ["/bin/sh", "-c", "echo $a\n"]);
    assert_eq!(run("RUN cat <<A && cat <<'B'\n1\nA\n2\nB\n").argv[2], "cat <<A && cat <<'B'\n1\nA\n2\nB");
    let scripted = run("RUN <<EOF\n#!/bin/awk -f\nEOF\n");
    assert_eq!(scripted.argv[2], "/dev/pipes/EOF");
    assert_eq!(scripted.script.unwrap().content, "#!/bin/awk -f\n");
    assert_eq!(run("RUN --network=none ").argv, ["/bin/sh", "-c", ""]);
    assert_eq!(run("RUN [\"echo\", \"$a\"]").argv, ["echo", "$a"]);
}

#[test]
fn mounts_get_their_defaults() {
    let run = run(
        "WORKDIR /w\nARG U=7\nRUN --network=none --mount=target=. --mount=type=cache,dst=c/,uid=$U,sharing=Locked \
         --mount=type=tmpfs,target=/t,size=1.5k --mount=type=secret,id=a/b,required --mount=type=secret,id=t,env=T \
         --mount=type=ssh --mount=from=base,src=bin,target=/b,rw x",
    );
    let owner = |uid, mode| MountOwner { uid, gid: 0, mode };
    let bind = |target: &str, from, source: &str, read_only| {
        Mount::Bind(BindMount { target: target.into(), from, source: source.into(), read_only })
    };
    let secret = |id: &str, target: Option<&str>, env: Option<&str>, required| {
        let (target, env) = (target.map(str::to_owned), env.map(str::to_owned));
        Mount::Secret(SecretMount { id: id.into(), target, env, required, owner: owner(0, 0o400) })
    };
    let Some(Mount::Bind(BindMount { from: image @ Input::Source(_), .. })) = run.mounts.last() else {
        panic!("the last mount is not from an image")
    };
    let expected = [
        bind("/w", Input::Context, "/", true),
        Mount::Cache(CacheMount {
            target: "/w/c".into(),
            id: "c".into(),
            sharing: Sharing::Locked,
            read_only: false,
            from: None,
            source: "/".into(),
            owner: owner(7, 0o755),
        }),
        Mount::Tmpfs(TmpfsMount { target: "/t".into(), size: Some(1536), read_only: false }),
        secret("a/b", Some("/run/secrets/b"), None, true),
        secret("t", None, Some("T"), false),
        Mount::Ssh(SshMount {
            id: "default".into(),
            target: "/run/buildkit/ssh_agent.0".into(),
            required: false,
            owner: owner(0, 0o600),
        }),
        bind("/b", *image, "/bin", false),
    ];
    assert_eq!(run.mounts, expected);
    assert_eq!(run.env.last().unwrap(), "SSH_AUTH_SOCK=/run/buildkit/ssh_agent.0");
    assert_eq!(run.network, Network::None);
}

#[test]
fn bad_flags_are_marked() {
    for (flag, message) in [
        ("--mount=type=cache", "needs a `target`"),
        ("--mount=target=.", "root directory"),
        ("--mount=type=nfs,target=/a", "one of bind"),
        ("--mount=target=/a,uid=1", "takes no `uid`"),
        ("--mount=taget=/a", "unknown mount option"),
        ("--mount=type=secret", "needs an `id`"),
        ("--network=bridge", "default, none or host"),
        ("--security=insecure", "not supported"),
    ] {
        assert_refused(&format!("RUN {flag} x"), flag, message);
    }
}
