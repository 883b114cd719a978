//! Stopping the processes of the container that this process runs. It takes signals, because without root
//! there is no cgroup to freeze.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};

/// The runtime's supervisor is one PID namespace down. It must go on, to kill the container when we end.
const NAMESPACES_DOWN: usize = 2;
/// For a long system call to return. The process will not get to another.
const PATIENCE: Duration = Duration::from_secs(10);

/// Parents stop before their children and go on after them, so that no shell sees its job stopped.
#[derive(Default)]
pub(crate) struct Stopped {
    /// By their numbers in /proc, with those that were stopped already.
    seen: HashSet<i32>,
    signalled: Vec<Pid>,
}

struct Process {
    directory: PathBuf,
    parent: i32,
    /// Its number in /proc, and in each PID namespace from there to its own.
    ids: Vec<i32>,
}

impl Stopped {
    /// Gives whether the container has any process.
    pub fn add_all(&mut self) -> io::Result<bool> {
        let own = Process::read("/proc/self".into()).ok_or(io::ErrorKind::NotFound)?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let generation = self.next_generation(&own)?;
            if generation.is_empty() {
                return Ok(!self.seen.is_empty());
            }
            for process in &generation {
                self.seen.insert(process.ids[0]);
                let Some(id) = Pid::from_raw(process.ids[own.ids.len() - 1]) else { continue };
                match process.is_running().then(|| kill_process(id, Signal::STOP)) {
                    None | Some(Err(rustix::io::Errno::SRCH)) => {}
                    Some(sent) => sent.map(|()| self.signalled.push(id))?,
                }
            }
            while generation.iter().any(Process::is_running) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// The container's processes that have not been seen, though all their ancestors in it have.
    fn next_generation(&self, own: &Process) -> io::Result<Vec<Process>> {
        let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
        let is_number =
            |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        for process in
            fs::read_dir("/proc")?.flatten().filter(is_number).filter_map(|entry| Process::read(entry.path()))
        {
            children.entry(process.parent).or_default().push(process);
        }
        let (mut parents, mut generation) = (vec![own.ids[0]], Vec::new());
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).unwrap_or_default() {
                if child.ids.len() < own.ids.len() + NAMESPACES_DOWN || self.seen.contains(&child.ids[0]) {
                    parents.push(child.ids[0]);
                } else {
                    generation.push(child);
                }
            }
        }
        Ok(generation)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        for id in self.signalled.iter().rev() {
            // This fails only for a process that has been killed.
            let _ = kill_process(*id, Signal::CONT);
        }
    }
}

impl Process {
    /// `None` if it has ended.
    fn read(directory: PathBuf) -> Option<Self> {
        let status = status_of(&directory);
        let ids: Vec<i32> =
            field(&status, "NSpid:")?.split_whitespace().map_while(|id| id.parse().ok()).collect();
        let parent = field(&status, "PPid:")?.parse().ok()?;
        (!ids.is_empty()).then_some(Self { directory, parent, ids })
    }

    /// Whether any of its threads has neither stopped nor ended.
    fn is_running(&self) -> bool {
        let mut threads = fs::read_dir(self.directory.join("task")).into_iter().flatten().flatten();
        threads.any(|thread| {
            field(&status_of(&thread.path()), "State:")
                .is_some_and(|state| !state.starts_with(['T', 't', 'Z', 'X']))
        })
    }
}

/// A process's name need not be UTF-8. The kernel escapes its line ends.
fn status_of(directory: &Path) -> String {
    String::from_utf8_lossy(&fs::read(directory.join("status")).unwrap_or_default()).into_owned()
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}
