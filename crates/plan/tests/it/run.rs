use overply_plan::{Network, Op, RunOp};
use serde_json::json;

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
    assert_eq!(run("RUN [\"echo\", \"$a\"]").argv, ["echo", "$a"]);
}

#[test]
fn mounts_get_their_defaults() {
    let run = run(
        "WORKDIR /w\nARG U=7\nRUN --network=none --mount=target=. --mount=type=cache,dst=c/,uid=$U,sharing=Locked \
         --mount=type=tmpfs,target=/t,size=1.5k --mount=type=secret,id=a/b,required --mount=type=secret,id=t,env=T \
         --mount=type=ssh --mount=from=base,src=bin,target=/b,rw x",
    );
    let owner = |uid, mode| json!({"uid": uid, "gid": 0, "mode": mode});
    let expected = json!([
        {"type": "bind", "target": "/w", "from": "context", "source": "/", "read_only": true},
        {"type": "cache", "target": "/w/c", "id": "c", "sharing": "locked", "read_only": false, "from": null,
         "source": "/", "owner": owner(7, 0o755)},
        {"type": "tmpfs", "target": "/t", "size": 1536, "read_only": false},
        {"type": "secret", "id": "a/b", "target": "/run/secrets/b", "env": null, "required": true, "owner": owner(0, 0o400)},
        {"type": "secret", "id": "t", "target": null, "env": "T", "required": false, "owner": owner(0, 0o400)},
        {"type": "ssh", "id": "default", "target": "/run/buildkit/ssh_agent.0", "required": false, "owner": owner(0, 0o600)},
        {"type": "bind", "target": "/b", "from": "source", "source": "/bin", "read_only": false},
    ]);
    assert_eq!(serde_json::to_value(&run.mounts).unwrap(), expected);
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
