//! A container's cgroups: one of version 2 that keeps it from the host's devices, and those that hold its limits.
//! No controller is ever turned on or moved: that would change the host.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use overply_sys::process::{attach_device_filter, fork, fork_into_pid_namespace};
use rustix::fs::Access;
use rustix::process::Pid;

use crate::cgroup_view::{CgroupView, ROOT};
use crate::devices;
use crate::error::{Context, Error, Result};
use crate::limits::Limits;

const PREFIX: &str = "overply-";
/// An empty cgroup of this age lost its helper to a kill.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// The directories that were made for a container.
#[derive(Default)]
pub(crate) struct Cgroups(Vec<PathBuf>);

/// The open way into a container's cgroups. It must be closed before the container's own code runs.
#[derive(Default)]
pub(crate) struct Entrance {
    unified: Option<File>,
    /// Whether that one holds limits, which the container must not run without.
    is_required: bool,
    /// The `tasks` of those of version 1.
    split: Vec<File>,
    pub filters_devices: bool,
}

impl Limits {
    /// Fails where this process cannot make the cgroups that these limits need.
    pub fn check(&self) -> Result<()> {
        if controllers(self).is_empty() {
            return Ok(());
        }
        parents(self, &CgroupView::of_this_process()).map(drop)
    }
}

impl Cgroups {
    /// `view` starts as this process's own, and ends as what the container is shown.
    pub(crate) fn create(&mut self, limits: &Limits, view: &mut CgroupView) -> Result<Entrance> {
        let (mut entrance, is_unified) = (Entrance::default(), matches!(view, CgroupView::Unified(_)));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        for (controller, parent) in parents(limits, view)? {
            let refused = |error: io::Error| Error::NoLimit {
                controller: controller.into(),
                reason: error.to_string(),
            };
            let directory = self.make(&parent, now).map_err(refused)?;
            write_limits(&directory, controller, limits, is_unified).map_err(refused)?;
            if is_unified {
                entrance.unified = Some(File::open(&directory).map_err(refused)?);
                entrance.is_required = true;
            } else {
                entrance.split.push(open_tasks(&directory).map_err(refused)?);
            }
            view.show_instead(&parent, directory);
        }
        if entrance.unified.is_none() {
            // Below our own cgroup, whose limits thus still hold. Many hosts do not allow it.
            let directory = unified_directory("self").and_then(|own| self.make(&own, now).ok());
            entrance.unified = directory.and_then(|directory| File::open(directory).ok());
        }
        let filter = |directory: &File| attach_device_filter(directory.as_fd(), &devices::program()).is_ok();
        entrance.filters_devices = entrance.unified.as_ref().is_some_and(filter);
        Ok(entrance)
    }

    fn make(&mut self, parent: &Path, now: Duration) -> io::Result<PathBuf> {
        let path = parent.join(format!("{PREFIX}{}", now.as_nanos()));
        if !self.0.contains(&path) {
            remove_abandoned(parent, now);
            fs::create_dir(&path)?;
            self.0.push(path.clone());
        }
        Ok(path)
    }

    pub(crate) fn remove(self) {
        for path in self.0 {
            // If it stays, a later container removes it as abandoned.
            let _ = fs::remove_dir(path);
        }
    }
}

impl Entrance {
    /// Into the cgroups of a container's first process, by its name in /proc, where they are not ours too.
    pub(crate) fn of(process: &str) -> Result<Self> {
        let mut entrance = Self::default();
        if let Some(directory) =
            unified_directory(process).filter(|theirs| Some(theirs) != unified_directory("self").as_ref())
        {
            entrance.unified = Some(File::open(&directory).cannot(format_args!("open {directory:?}"))?);
        }
        let memberships =
            fs::read_to_string(format!("/proc/{process}/cgroup")).cannot("find the container's cgroups")?;
        // All of a container's cgroups have one name, and those of version 1 lie directly in ours.
        let names = memberships
            .lines()
            .filter_map(|line| line.rsplit('/').next())
            .filter(|name| name.starts_with(PREFIX));
        if let (CgroupView::Split(hierarchies), Some(name)) = (CgroupView::of_this_process(), names.max()) {
            for directory in
                hierarchies.iter().map(|(_, own)| own.join(name)).filter(|directory| directory.is_dir())
            {
                entrance.split.push(open_tasks(&directory).cannot(format_args!("enter {directory:?}"))?);
            }
        }
        Ok(entrance)
    }

    pub(crate) fn fork(self) -> Result<Option<Pid>> {
        self.finish(fork(self.unified.as_ref().map(AsFd::as_fd)).cannot("start a process in the container")?)
    }

    /// Forks the first process of a PID namespace, and gives whether its devices are filtered.
    /// Being born in a cgroup is free, while moving into one waits for every processor.
    pub(crate) fn fork_first(mut self) -> Result<(Option<Pid>, bool)> {
        let forked = match fork_into_pid_namespace(self.unified.as_ref().map(AsFd::as_fd)) {
            Err(_) if self.unified.is_some() && !self.is_required => {
                self.filters_devices = false;
                fork_into_pid_namespace(None)
            }
            forked => forked,
        };
        Ok((self.finish(forked.cannot("create a PID namespace")?)?, self.filters_devices))
    }

    /// A child that cannot enter gives an error, and must report it and end.
    fn finish(&self, forked: Option<Pid>) -> Result<Option<Pid>> {
        if forked.is_none() {
            self.split.iter().try_for_each(|mut tasks| tasks.write_all(b"0")).cannot("enter a cgroup")?;
        }
        Ok(forked)
    }
}

fn open_tasks(directory: &Path) -> io::Result<File> {
    File::options().write(true).open(directory.join("tasks"))
}

/// The version 2 cgroup of a process, by its name in /proc.
fn unified_directory(process: &str) -> Option<PathBuf> {
    let mounts = [PathBuf::from(ROOT), Path::new(ROOT).join("unified")];
    let mount = mounts.into_iter().find(|mount| mount.join("cgroup.controllers").exists())?;
    let memberships = fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?;
    Some(mount.join(memberships.lines().find_map(|line| line.strip_prefix("0::/"))?))
}

fn controllers(limits: &Limits) -> Vec<&'static str> {
    let cpu = limits.cpu_quota.or(limits.cpu_period).or(limits.cpu_shares);
    let wanted = [("memory", limits.memory), ("cpu", cpu), ("pids", limits.pids)];
    wanted.into_iter().filter_map(|(controller, value)| value.and(Some(controller))).collect()
}

/// For each controller that the limits need, where the container's cgroup goes.
fn parents(limits: &Limits, own: &CgroupView) -> Result<Vec<(&'static str, PathBuf)>> {
    let wanted = controllers(limits);
    let parent = |controller: &'static str| {
        let refused = |reason: String| Error::NoLimit { controller: controller.into(), reason };
        let found = match own {
            CgroupView::Unified(own) => delegating_ancestor(own, &wanted),
            CgroupView::Split(hierarchies) => hierarchies
                .iter()
                .find(|(name, _)| name.split(',').any(|name| name == controller))
                .map(|(_, directory)| directory.as_path()),
        };
        let found =
            found.ok_or_else(|| refused("no cgroup offers that controller to this process".into()))?;
        rustix::fs::access(found, Access::WRITE_OK)
            .map_err(|error| refused(format!("cannot create a cgroup in {found:?}: {error}")))?;
        Ok((controller, found.to_owned()))
    };
    wanted.iter().copied().map(parent).collect()
}

/// A cgroup of version 2 that has processes cannot pass controllers on, so the container's goes beside ours,
/// or higher. It never leaves one that limits memory or processor time.
fn delegating_ancestor<'a>(own: &'a Path, controllers: &[&str]) -> Option<&'a Path> {
    for directory in own.ancestors().take_while(|directory| directory.starts_with(ROOT)) {
        let read = |name| fs::read_to_string(directory.join(name)).unwrap_or_default();
        let offered = read("cgroup.subtree_control");
        if controllers.iter().all(|wanted| offered.split_whitespace().any(|name| name == *wanted)) {
            return Some(directory);
        }
        if ["memory.max", "cpu.max"]
            .into_iter()
            .any(|name| read(name).starts_with(|c: char| c.is_ascii_digit()))
        {
            break;
        }
    }
    None
}

fn write_limits(directory: &Path, controller: &str, limits: &Limits, is_unified: bool) -> io::Result<()> {
    let set = |name: &str, value: Option<String>| {
        let Some(value) = value else { return Ok(()) };
        let file = File::options().write(true).open(directory.join(name));
        file.and_then(|mut file| file.write_all(value.as_bytes()))
            .map_err(|error| io::Error::new(error.kind(), format!("cannot set {name} to {value}: {error}")))
    };
    let text = |number: Option<u64>| number.map(|number| number.to_string());
    let period = limits.cpu_period.unwrap_or(Limits::DEFAULT_CPU_PERIOD);
    match (controller, limits.memory) {
        ("memory", Some(memory)) => {
            let total =
                limits.memory_swap.map_or(Some(memory.saturating_mul(2)), |total| total.try_into().ok());
            let (file, swap_file, swap) = match is_unified {
                true => ("memory.max", "memory.swap.max", total.map(|total| total.saturating_sub(memory))),
                false => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", total),
            };
            set(file, text(Some(memory)))?;
            // A kernel that does not count swap has no such file.
            let is_settable = limits.memory_swap.is_some() || directory.join(swap_file).exists();
            set(swap_file, text(swap.filter(|_| is_settable)))
        }
        ("cpu", _) if is_unified => {
            set("cpu.max", Some(format!("{} {period}", text(limits.cpu_quota).unwrap_or("max".into()))))?;
            // The default weight is 100, as the default of shares is 1024.
            set(
                "cpu.weight",
                text(limits.cpu_shares.map(|shares| (shares.saturating_mul(100) / 1024).clamp(1, 10_000))),
            )
        }
        ("cpu", _) => {
            set("cpu.cfs_period_us", text(limits.cpu_period))?;
            set("cpu.cfs_quota_us", text(limits.cpu_quota))?;
            set("cpu.shares", text(limits.cpu_shares))
        }
        _ => set("pids.max", text(limits.pids)),
    }
}

fn remove_abandoned(parent: &Path, now: Duration) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let born = entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
        if born.is_some_and(|born| Duration::from_nanos(born) + ABANDONED_AFTER < now) {
            // The kernel refuses while it holds a process.
            let _ = fs::remove_dir(entry.path());
        }
    }
}
