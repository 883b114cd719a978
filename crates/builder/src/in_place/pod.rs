//! Which of the container's own paths stay in their places while a command runs.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;
use overply_tree::{Tree, TreePath};
use rustix::fs::Access;
use rustix::io::Errno;

use super::files::ctime;
use super::guard::NETWORK_FILES;
use super::home::{HOME, IMAGE_DIRECTORY};
use super::mount_table;
use super::stamps::Stamps;
use super::swap::{Swap, in_the_way};
use crate::Result;

const SYSTEM_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];
/// Kubernetes mounts tokens two levels below this. No step asked for them, so they go aside.
const TOKENS: &str = "/var/run/secrets";

pub(super) struct Pod {
    /// The store, the engine's directory and the program's.
    ours: Vec<PathBuf>,
    /// What the user asked to leave alone.
    ignored: Vec<PathBuf>,
    /// A name in the working directory, if that would not survive a move: our caller may be in it.
    in_working_directory: Option<PathBuf>,
    /// All that can stay during a command.
    pub volumes: Vec<PathBuf>,
}

pub(super) struct Kept {
    pub all: Vec<PathBuf>,
    /// Those among them that the container's owner has mounted.
    pub volumes: Vec<PathBuf>,
}

impl Pod {
    /// Moves the container's files out and back once. Directories of its image are made anew by that, which
    /// must be over before the build opens one.
    pub fn prepare(store: &Path, ignored: &[PathBuf]) -> Result<Self> {
        Swap::recover()?;
        // The variables of this process hold the job's credentials.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
            .or_cannot("protect", "this process")?;
        let resolved =
            ignored.iter().map(|path| path.canonicalize().unwrap_or_else(|_| Path::new("/").join(path)));
        let ours = [HOME.as_ref(), IMAGE_DIRECTORY.as_ref(), store]
            .into_iter()
            .filter_map(|path: &Path| path.canonicalize().ok());
        let mut pod = Self {
            ours: ours.collect(),
            ignored: resolved.filter(|path| path.parent().is_some()).collect(),
            in_working_directory: None,
            volumes: Vec::new(),
        };
        let Kept { all: kept, volumes } = pod.kept_for(&Tree::default(), "/", &[])?;
        pod.volumes = volumes;
        let is_moved = |directory: &PathBuf| {
            !kept.iter().any(|path| directory.starts_with(path) || path.starts_with(directory))
        };
        if let Some(directory) = std::env::current_dir().ok().filter(is_moved) {
            let trial = Path::new(HOME).join("trial");
            match fs::rename(&directory, &trial) {
                Ok(()) => fs::rename(&trial, &directory).or_cannot("put back", directory.display())?,
                Err(_) => pod.in_working_directory = Some(directory.join(".overply")),
            }
        }
        let swap = Swap::new(pod.kept_for(&Tree::default(), "/", &[])?.all);
        let set_aside = swap.set_aside();
        swap.give_back(&mut Stamps::default()).and(set_aside)?;
        Ok(pod)
    }

    /// A volume stays, unless the command needs its path. Then it goes with a directory above it, if it can.
    pub fn kept_for(&self, tree: &Tree, cwd: &str, targets: &[&TreePath]) -> Result<Kept> {
        let (cwd, mut all, mut volumes) = (tree.resolve(&TreePath::new(cwd))?, Vec::new(), Vec::new());
        let system = SYSTEM_DIRECTORIES.iter().chain(&NETWORK_FILES).map(PathBuf::from);
        for path in system.chain(self.ours.iter().chain(&self.ignored).cloned()) {
            let own = in_tree(&path);
            if !has_room_for(tree, &own)?
                || targets.iter().any(|target| own.starts_with(target))
                || (self.ours.contains(&path) && has_data_in(tree, &own)?)
            {
                return Err(in_the_way(&path));
            }
            all.push(path);
        }
        let tokens = fs::canonicalize(TOKENS).unwrap_or_else(|_| TOKENS.into());
        let mut points: Vec<PathBuf> = mount_table::read()?.into_iter().map(|mount| mount.point).collect();
        points.sort();
        points.dedup();
        for point in points.iter().filter(|point| point.parent().is_some()) {
            let is_inner = points
                .iter()
                .any(|outer| outer.parent().is_some() && outer != point && point.starts_with(outer));
            if is_inner || all.iter().any(|path| point.starts_with(path)) {
                continue;
            }
            let own = in_tree(point);
            let is_needed = !has_room_for(tree, &own)?
                || cwd.starts_with(&own)
                || targets.iter().any(|target| own.starts_with(target) || target.starts_with(&own))
                || has_data_in(tree, &own)?;
            if is_needed && all.iter().any(|path| path.starts_with(point)) {
                return Err(in_the_way(point));
            }
            if !is_needed
                && !point.parent().is_some_and(|parent| parent.starts_with(&tokens) && parent != tokens)
            {
                volumes.push(point.clone());
            }
        }
        if let Some(path) = &self.in_working_directory
            && has_room_for(tree, &in_tree(path))?
            && !targets.iter().any(|target| in_tree(path).starts_with(target))
        {
            all.push(path.clone());
        }
        all.extend(volumes.iter().cloned());
        Ok(Kept { all, volumes })
    }
}

/// Whether the directories above `path` are directories in `tree` too, or missing.
fn has_room_for(tree: &Tree, path: &TreePath) -> Result<bool> {
    for above in std::iter::successors(path.parent(), TreePath::parent) {
        if tree.get(&above)?.is_some_and(|node| !node.entry.is_directory()) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn has_data_in(tree: &Tree, directory: &TreePath) -> Result<bool> {
    Ok(tree.get(directory)?.is_some_and(|node| node.totals().bytes > 0))
}

fn in_tree(path: &Path) -> TreePath {
    TreePath::new(path.as_os_str().as_bytes())
}

/// Notices a command's writes to what is mounted, and undoes those to the runtime's files in `/etc`.
pub(super) struct Watch {
    volumes: Vec<(PathBuf, Option<(i64, i64)>)>,
    originals: Vec<(&'static str, Vec<u8>)>,
}

impl Watch {
    pub fn start(volumes: Vec<PathBuf>, extra_hosts: &[(String, Option<IpAddr>)]) -> Result<Self> {
        let [hosts, _, hostname] = NETWORK_FILES;
        let originals = NETWORK_FILES.iter().filter_map(|path| Some((*path, fs::read(path).ok()?))).collect();
        // Other engines discard writes to the other two as well.
        let watched = volumes.into_iter().chain([hostname.into(), IMAGE_DIRECTORY.into()]);
        // A change to a read-only one is somebody else's, as when Kubernetes renews a ConfigMap.
        let watched = watched.filter(|path| rustix::fs::access(path, Access::WRITE_OK) != Err(Errno::ROFS));
        let watch = Self { volumes: watched.map(|path| (path.clone(), ctime(&path))).collect(), originals };
        if !extra_hosts.is_empty() {
            let text = fs::read_to_string(hosts).or_cannot("read", hosts)?;
            let text = overply_runtime::hosts_with(&text, extra_hosts, || Ipv4Addr::LOCALHOST.into())?;
            fs::write(hosts, text).or_cannot("add hosts to", hosts)?;
        }
        Ok(watch)
    }

    /// Gives the mounts that were changed at their top. Looking deeper would cost as much as they hold.
    pub fn finish(self) -> Vec<PathBuf> {
        self.volumes
            .iter()
            .filter(|(path, before)| ctime(path) != *before)
            .map(|(path, _)| path.clone())
            .collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for (path, original) in &self.originals {
            if fs::read(path).is_ok_and(|now| now != *original)
                && let Err(error) = fs::write(path, original)
            {
                tracing::warn!(%error, "cannot undo a step's change to {path}");
            }
        }
    }
}
