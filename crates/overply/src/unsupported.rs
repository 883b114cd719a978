//! The flags of `docker build` and `docker run` that Overply lacks, and what to say about each.

use crate::failure::Failure;

struct Gap {
    commands: &'static [&'static str],
    /// With spaces between them.
    flags: &'static str,
    reason: &'static str,
    hint: Option<&'static str>,
}

const GAPS: &[Gap] = &[
    Gap {
        commands: &["build", "run"],
        flags: "--blkio-weight --blkio-weight-device --cgroup-parent --cgroupns --cpu-count --cpu-percent \
                --cpu-rt-period --cpu-rt-runtime --cpuset-cpus --cpuset-mems --device-read-bps --device-read-iops \
                --device-write-bps --device-write-iops --kernel-memory --memory-reservation --memory-swappiness \
                --oom-kill-disable --oom-score-adj --storage-opt",
        reason: "a container's own limits are those of --memory, --cpus, --pids-limit and --ulimit",
        hint: Some("for others, limit overply itself, for example with systemd-run or taskset"),
    },
    Gap {
        commands: &["build", "run"],
        flags: "--cap-add --cap-drop --device --device-cgroup-rule --domainname --gpus --group-add \
                --ipc --isolation --pid --privileged --runtime --security-opt --sysctl --use-api-socket \
                --userns --uts",
        reason: "every container is set up in the same way, with Docker's default privileges",
        hint: None,
    },
    Gap {
        commands: &["build", "run"],
        flags: "--disable-content-trust",
        reason: "signatures are never checked",
        hint: Some("to pin an image, name it by its digest"),
    },
    Gap { commands: &["build"], flags: "--policy", reason: "source policies are not enforced", hint: None },
    Gap {
        commands: &["build"],
        flags: "--compress",
        reason: "the build runs in this process, with no builder to talk to",
        hint: Some("leave the flag out"),
    },
    Gap {
        commands: &["run"],
        flags: "--restart",
        reason: "there is no daemon to start a container again",
        hint: Some("have a service manager run `overply start -a`"),
    },
    Gap {
        commands: &["run", "start", "exec"],
        flags: "-a --attach --detach-keys --sig-proxy",
        reason: "a command in the foreground has all the output and signals, until it ends",
        hint: Some("use -d, with `overply logs -f` and `overply exec`"),
    },
    Gap {
        commands: &[""],
        flags: "-H --host --context --tls --tlsverify",
        reason: "there is no daemon, and Docker's HTTP API is not served",
        hint: Some("--store chooses a store"),
    },
    Gap {
        commands: &["exec"],
        flags: "--privileged",
        reason: "a further command is confined as the first is",
        hint: None,
    },
    Gap { commands: &["run"], flags: "--cidfile", reason: "-d and `create` print the ID", hint: None },
    Gap {
        commands: &["run"],
        flags: "--add-host --dns --dns-opt --dns-option --dns-search --ip --ip6 --link-local-ip --mac-address",
        reason: "a container's addresses and name servers are not configurable",
        hint: Some("for other names, mount a file on /etc/hosts or /etc/resolv.conf with -v"),
    },
    Gap {
        commands: &["run"],
        flags: "--link --net-alias --network-alias --pod --pod-id-file",
        reason: "there are no pods, and no bridges between containers",
        hint: Some("publish a port with -p, or use --network host"),
    },
    Gap {
        commands: &["run"],
        flags: "--volume-driver --volumes-from",
        reason: "mounts are given with -v, --tmpfs and --mount",
        hint: None,
    },
    Gap {
        commands: &["run"],
        flags: "--annotation --label-file",
        reason: "a container is described with --label alone",
        hint: None,
    },
    Gap {
        commands: &["ps", "inspect"],
        flags: "-s --size",
        reason: "sizes are measured only on request",
        hint: Some("`overply diff` and `overply df` show them"),
    },
];

/// Why there is no such command, if Docker or Podman has it.
pub fn missing_command(name: &str) -> Option<Failure> {
    let (reason, hint) = match name {
        "network" | "pod" => {
            ("there are no pods, and no bridges between containers", "publish ports with -p")
        }
        "compose" | "up" => ("Compose files are not run", "start each service with `overply run -d`"),
        "attach" => ("a detached container stays so", "use `overply logs -f` and `overply exec`"),
        _ => return None,
    };
    Some(Failure::new(format!("`{name}` is not supported: {reason}")).hint(hint))
}

/// Why `command` lacks `flag`, if Docker's has it.
pub fn refusal(command: &str, flag: &str) -> Option<Failure> {
    let command = if command == "create" { "run" } else { command };
    let is_about = |gap: &&Gap| gap.commands.contains(&command) && gap.flags.split(' ').any(|it| it == flag);
    let gap = GAPS.iter().find(is_about)?;
    let failure = Failure::new(format!("{flag} is not supported: {}", gap.reason));
    Some(gap.hint.into_iter().fold(failure, Failure::hint))
}
