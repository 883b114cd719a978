//! The monitor: our binary again, which runs one detached container as a foreground command would, and ends
//! with it. It tells whoever started it how the start went, on its standard output.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio, exit};
use std::sync::Once;
use std::time::Duration;

use overply_disk::OrDiskError;
use overply_store::{Filesystem, Store, StoreOptions};
use overply_sys::memory::release_for_idling;
use rustix::mount::UnmountFlags;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::start::{Audience, restart_lock};
use crate::{Containers, Error, Result, Stop};

/// The `argv[0]` that makes our binary a monitor.
const NAME: &str = "overply-monitor";
/// For each of its threads, which walk trees by recursion. Only what is used takes memory.
const STACK_BYTES: usize = 16 << 20;
/// How soon it gives back the memory that a request or a health check has taken.
const IDLE_DELAY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
enum Report {
    Started,
    Failed { message: String, code: u8 },
}

impl Containers<'_> {
    /// Returns once the container's command has started. One that is running is left alone.
    pub fn start_detached(&self, name: &str) -> Result<()> {
        let container = self.find(name)?;
        if container.is_running() {
            return Ok(());
        }
        let has_pool = self.store.snapshots().filesystem_in_use() == Some(Filesystem::Pool);
        let pool = has_pool.then(|| self.store.pool_directory()).transpose()?.flatten();
        let (mut reader, writer) = io::pipe().or_cannot("create", "a pipe")?;
        let mut monitor = Command::new("/proc/self/exe")
            .arg0(NAME)
            .arg(self.store.root())
            .arg(&container.id)
            .args(pool)
            .env("RUST_MIN_STACK", STACK_BYTES.to_string())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(writer)
            .stderr(Stdio::null())
            .spawn()
            .or_cannot("start", "a monitor")?;
        let mut answer = Vec::new();
        reader.read_to_end(&mut answer).or_cannot("hear from", "the monitor")?;
        let (message, code) = match serde_json::from_slice(&answer) {
            Ok(Report::Started) => return Ok(()),
            Ok(Report::Failed { message, code }) => (message, code),
            Err(_) => ("the container's monitor ended before the command started".into(), crate::NOT_STARTED),
        };
        monitor.wait().or_cannot("wait for", "the monitor")?;
        Err(Error::Monitor { message, code })
    }

    /// The container goes on detached, even if it ran in the foreground or has `--rm`.
    pub fn restart(&self, name: &str, stop: Stop) -> Result<()> {
        let id = self.find(name)?.id;
        let restarting = self.store.lock(&restart_lock(&id))?;
        self.stop(&id, stop)?;
        drop(restarting);
        self.start_detached(&id)
    }
}

/// Call this first in `main`, before any thread starts. If this process is a monitor, it never returns.
pub fn enter_if_monitor() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != NAME) {
        return;
    }
    let arguments: Vec<OsString> = arguments.collect();
    let [store, id, pool @ ..] = &arguments[..] else { exit(1) };
    let reported = Once::new();
    let report = |report: Report| reported.call_once(|| send(&report));
    let announce = || {
        report(Report::Started);
        release_for_idling();
    };
    report(match serve(store.as_ref(), &id.to_string_lossy(), pool.first().map(Path::new), &announce) {
        // Another start came first.
        Ok(()) | Err(Error::Running(_)) => Report::Started,
        Err(error) => Report::Failed { message: error.to_string(), code: error.exit_code() },
    });
    exit(0)
}

/// `pool` is where the starter has the pool mounted.
fn serve(root: &Path, id: &str, pool: Option<&Path>, announce: &dyn Fn()) -> Result<()> {
    let detach = || {
        overply_sys::process::close_inherited_descriptors()?;
        rustix::process::setsid()?;
        rustix::thread::set_name(c"overply-monitor")?;
        let isolation = overply_sys::isolation::enter()?;
        // The store mounts it anew, and the kernel refuses a filesystem on top of itself.
        pool.map(|pool| rustix::mount::unmount(pool, UnmountFlags::DETACH)).transpose()?;
        io::Result::Ok((isolation, Signals::new([SIGHUP, SIGINT, SIGTERM])?))
    };
    let (isolation, mut signals) = detach().or_cannot("detach", "the monitor")?;
    let store = Store::open(root, StoreOptions::default(), isolation)?;
    let (shared, name) = (store.clone(), id.to_owned());
    let stop_on_signal =
        move || signals.forever().try_for_each(|_| Containers::new(&shared).stop(&name, Stop::default()));
    std::thread::Builder::new().spawn(stop_on_signal).or_cannot("start", "a thread")?;
    let _idling = overply_disk::keep_flushing(IDLE_DELAY, release_for_idling);
    Containers::new(&store).start_for(id, Audience::Detached(announce))?;
    Ok(store.close()?)
}

/// The starter reads until the pipe closes.
fn send(report: &Report) {
    let send = || {
        serde_json::to_writer(io::stdout(), report)?;
        io::stdout().flush()
    };
    let close =
        || io::Result::Ok(rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?);
    if let Err(error) = send().and(close()) {
        tracing::debug!(%error, "whoever started the container has gone");
    }
}
