//! `overply doctor`.

use std::process::ExitCode;

use overply_containers::Checkup;
use overply_runtime::{Network, Uplink};
use overply_store::Engine;
use overply_sys::user_namespace::{self, Ids, SINGLE_ID_LIMITS};
use overply_text::Printable;
use serde_json::json;

use super::{apparmor, doctor_docker, measure};
use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Say which engine, filesystem, ids and network this user gets on this host, why, and how to get better ones
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  overply doctor --measure --size 1\n  overply doctor --docker")]
pub struct Doctor {
    /// Also time first writes and moves: as Docker mounts layers, as this store does, and in a volume
    #[arg(long, group = "timed")]
    measure: bool,

    /// Only time a move, a chown and a first write on the running Docker, and name the causes and the remedies
    #[arg(long, group = "timed")]
    pub docker: bool,

    /// The size of the large files, in gigabytes, or with a unit as in 512MiB
    #[arg(long, requires = "timed", value_parser = measure::parse_size, default_value = "128MiB")]
    size: u64,

    /// Only print the AppArmor profile that lets the binary at this path work without root, as Ubuntu 24.04 requires
    #[arg(long, value_name = "PATH", conflicts_with_all = ["measure", "docker", "json"])]
    apparmor_profile: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One line of the report.
struct Finding {
    topic: &'static str,
    /// One word, for programs.
    value: &'static str,
    why: Vec<String>,
    fixes: Vec<String>,
}

impl Doctor {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        if let Some(program) = &self.apparmor_profile {
            output::line(format_args!("{}", apparmor::profile(program)))?;
            return Ok(ExitCode::SUCCESS);
        }
        if self.docker {
            return doctor_docker::run(self.size, self.json).map(|()| ExitCode::SUCCESS);
        }
        let store = app.store()?;
        let checkup = Checkup::of(store)?;
        let not_in_place =
            checkup.engine.is_none().then(|| crate::engine::in_place_obstacle(store.engines().choice()));
        let is_in_place = not_in_place == Some(None);
        let findings = match is_in_place {
            true => vec![in_place(&checkup)],
            false => {
                vec![engine(&checkup, not_in_place.flatten()), filesystem(&checkup), ids(&checkup), network()]
            }
        };
        let mut report = json!({ "store": store.root().to_string_lossy() });
        if !self.json {
            output::line(format_args!("{:12}{}", "store", Printable(&store.root().to_string_lossy())))?;
        }
        for Finding { topic, value, why, fixes } in findings {
            report[topic] = json!({ "name": value, "why": why, "fixes": fixes });
            if !self.json {
                output::line(format_args!("{topic:12}{value}"))?;
                let mut lines = why.into_iter().chain(fixes.iter().map(|fix| format!("fix: {fix}")));
                lines.try_for_each(|line| output::line(format_args!("{:12}{}", "", Printable(&line))))?;
            }
        }
        if let (true, Some(engine)) = (self.measure, checkup.engine) {
            let measurements = measure::Measurements::take(store, engine, self.size)?;
            report["measurements"] = measurements.json();
            if !self.json {
                output::line(format_args!("\n{}", measurements.table()))?;
            }
        }
        if self.json {
            output::json(&report)?;
        }
        Ok(if checkup.engine.is_some() || is_in_place { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn in_place(checkup: &Checkup) -> Finding {
    let meaning =
        "RUN steps work on this container's own root, with its network and ids; `run` does not work";
    let why = [meaning.to_owned()].into_iter().chain(refusals(checkup)).collect();
    Finding { topic: "engine", value: "in-place", why, fixes: Vec::new() }
}

fn refusals(checkup: &Checkup) -> impl Iterator<Item = String> {
    checkup.passed_over.iter().map(|(engine, reason)| format!("not {engine}: {reason}"))
}

fn engine(checkup: &Checkup, not_in_place: Option<String>) -> Finding {
    let meaning = match checkup.engine {
        Some(Engine::Overlay) => {
            "the kernel's OverlayFS with redirect_dir and metacopy: mv and chmod copy no data"
        }
        Some(Engine::Fuse) => {
            "Overply's own union filesystem: mv and chmod copy no data, and a write copies only its blocks"
        }
        Some(Engine::Classic) => {
            "the kernel's OverlayFS as Docker mounts it: mv, chmod and writes copy whole files"
        }
        None => "no layer can be mounted, so RUN steps and containers do not work",
    };
    let refusals = refusals(checkup).chain(not_in_place.map(|reason| format!("not in-place: {reason}")));
    // Where `fuse` works, `overlay` is no loss.
    let missed = checkup.passed_over.iter().filter(|_| checkup.engine != Some(Engine::Fuse));
    let fixes = missed.map(|(engine, _)| match engine {
        Engine::Overlay => "for overlay, run as the host's root, with the store on ext4, XFS or Btrfs",
        Engine::Fuse => "for fuse, load the fuse module and let this user read and write /dev/fuse",
        Engine::Classic => "for classic, use Linux 5.12 or later, with the store on ext4, XFS or Btrfs",
    });
    Finding {
        topic: "engine",
        value: checkup.engine.map_or("none", Engine::name),
        why: [meaning.to_owned()].into_iter().chain(refusals).collect(),
        fixes: fixes.map(String::from).collect(),
    }
}

fn filesystem(checkup: &Checkup) -> Finding {
    let host = checkup.host_filesystem;
    let finding = |value, why: String, fix: Option<&str>| Finding {
        topic: "filesystem",
        value,
        why: vec![why],
        fixes: fix.map(String::from).into_iter().collect(),
    };
    if checkup.has_pool {
        let why = format!(
            "{host} has no reflink, so layers are in a sparse XFS file, where a first write copies no data"
        );
        return finding("pool", why, None);
    }
    if checkup.has_reflink {
        return finding("host", format!("{host} has reflink, so a first write copies no data"), None);
    }
    if checkup.engine == Some(Engine::Fuse) {
        return finding("host", format!("{host} has no reflink, which the fuse engine does not need"), None);
    }
    let slow = format!("{host} has no reflink, so a first write copies the whole file");
    let new_store = "only a new store gets a pool: remove this one, or choose another with --store";
    match &checkup.pool_obstacle {
        Some(obstacle) => {
            let mut finding =
                finding("host", format!("{slow}; there is no pool: {obstacle}"), Some(obstacle.hint()));
            finding.fixes.push(new_store.into());
            finding
        }
        None => finding("host", format!("{slow}; this store was made without a pool"), Some(new_store)),
    }
}

fn ids(checkup: &Checkup) -> Finding {
    let finding = |value, why, fixes| Finding { topic: "ids", value, why, fixes };
    if let Some(reason) = &checkup.mount_refusal {
        return finding("none", vec![reason.to_owned()], apparmor::fix().into_iter().collect());
    }
    match user_namespace::current() {
        ids @ Ids::Host => finding("host", vec![format!("{ids}, as this is root")], Vec::new()),
        ids @ Ids::Subordinate { .. } => finding("subordinate", vec![ids.to_string()], Vec::new()),
        ids @ Ids::Single { .. } => {
            let fix = "give this user ranges in /etc/subuid and /etc/subgid, and install newuidmap (the package uidmap)";
            finding("single", vec![ids.to_string(), SINGLE_ID_LIMITS.into()], vec![fix.into()])
        }
    }
}

fn network() -> Finding {
    let (value, why, fix) = match Uplink::choose(Network::Private) {
        Ok(Uplink::Pasta(pasta)) => (
            "pasta",
            format!("each step and container has a network of its own, through {}", pasta.program.display()),
            None,
        ),
        Ok(Uplink::OuterContainer { obstacle }) => (
            "shared",
            format!(
                "steps and containers share the network of the container that Overply runs in: {obstacle}"
            ),
            Some(
                "for networks of their own, give that container /dev/net/tun, CAP_NET_ADMIN and the package passt",
            ),
        ),
        Ok(_) => (
            "loopback",
            "this host has no route out, so steps and containers get only a loopback interface".into(),
            None,
        ),
        Err(error) => (
            "none",
            error.to_string(),
            Some("install the package passt, and let this user read and write /dev/net/tun"),
        ),
    };
    Finding { topic: "network", value, why: vec![why], fixes: fix.map(String::from).into_iter().collect() }
}
