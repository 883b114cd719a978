//! The flags of `docker build` and `docker run` that Overply lacks, and what to say about each.

use crate::failure::Failure;

pub const NO_DAEMON: &str = "there is no daemon, so a container lives as long as the command that runs it";
pub const USE_BACKGROUND: &str = "put that command in the background with &, or make it a service";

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
                --cpu-period --cpu-quota --cpu-rt-period --cpu-rt-runtime -c --cpu-shares --cpus --cpuset-cpus \
                --cpuset-mems --device-read-bps --device-read-iops --device-write-bps --device-write-iops \
                --kernel-memory -m --memory --memory-reservation --memory-swap --memory-swappiness \
                --oom-kill-disable --oom-score-adj --pids-limit --storage-opt --ulimit",
        reason: "a container has the limits of whoever starts it",
        hint: Some("limit overply itself, for example with systemd-run or ulimit"),
    },
    Gap {
        commands: &["build", "run"],
        flags: "--cap-add --cap-drop --device --device-cgroup-rule --domainname --gpus --group-add --init \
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
    Gap { commands: &["run"], flags: "-d --detach --restart", reason: NO_DAEMON, hint: Some(USE_BACKGROUND) },
    Gap {
        commands: &["run"],
        flags: "-a --attach --cidfile --detach-keys --log-driver --log-opt --sig-proxy --stop-signal \
                --stop-timeout",
        reason: "a container runs in the foreground, with the output and the signals of this command",
        hint: None,
    },
    Gap {
        commands: &["run"],
        flags: "--expose -p --publish -P --publish-all",
        reason: "the ports of a container's own network cannot be published",
        hint: Some("use --network host, and connect to the port that the program opens"),
    },
    Gap {
        commands: &["run"],
        flags: "--add-host --dns --dns-opt --dns-option --dns-search --ip --ip6 --link --link-local-ip \
                --mac-address --net-alias --network-alias",
        reason: "a container's addresses and name servers are not configurable",
        hint: Some("for other names, mount a file on /etc/hosts or /etc/resolv.conf with -v"),
    },
    Gap {
        commands: &["run"],
        flags: "--health-cmd --health-interval --health-retries --health-start-interval --health-start-period \
                --health-timeout --no-healthcheck",
        reason: "health checks are never run",
        hint: Some("leave the flag out"),
    },
    Gap {
        commands: &["run"],
        flags: "--mount --volume-driver --volumes-from",
        reason: "mounts are given with -v and --tmpfs",
        hint: None,
    },
    Gap {
        commands: &["run"],
        flags: "--annotation -l --label --label-file",
        reason: "containers have no labels or annotations",
        hint: Some("tell them apart with --name"),
    },
    Gap {
        commands: &["run"],
        flags: "-q --quiet",
        reason: "a pull shows its progress",
        hint: Some("run `overply pull -q` first"),
    },
];

/// Why `command` lacks `flag`, if Docker's has it.
pub fn refusal(command: &str, flag: &str) -> Option<Failure> {
    let is_about = |gap: &&Gap| gap.commands.contains(&command) && gap.flags.split(' ').any(|it| it == flag);
    let gap = GAPS.iter().find(is_about)?;
    let failure = Failure::new(format!("{flag} is not supported: {}", gap.reason));
    Some(gap.hint.into_iter().fold(failure, Failure::hint))
}
