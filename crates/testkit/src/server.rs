//! A server process that never outlives its test.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Runs its arguments until stdin closes, which happens however the test process ends.
/// A parent-death signal would not do: it fires when the spawning thread ends.
const WATCHDOG: &str = r#"{ "$@" </dev/null & }; read -r _; kill -KILL $!; wait"#;
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Server {
    watchdog: Child,
    log: PathBuf,
}

impl Server {
    /// Starts `server` (its program and arguments), inside `wrapper` if that is not empty.
    pub(crate) fn start(wrapper: &[&str], server: &Command, log: &Path) -> Self {
        let output = File::create(log).expect("create the server's log");
        let watchdog = Command::new("env")
            .args(wrapper)
            .args(["sh", "-c", WATCHDOG, "sh"])
            .arg(server.get_program())
            .args(server.get_args())
            .stdin(Stdio::piped())
            .stdout(output.try_clone().expect("share the server's log"))
            .stderr(output)
            // Ctrl-C must not reach the watchdog, or nobody would stop the server.
            .process_group(0)
            .spawn()
            .expect("start the server");
        Self { watchdog, log: log.to_owned() }
    }

    /// Waits until the log holds `marker` in a whole line, and returns the rest of that line.
    pub(crate) fn wait_for(&mut self, marker: &str) -> String {
        let start = Instant::now();
        loop {
            let log = self.log();
            if let Some((rest, _)) = log.split_once(marker).and_then(|(_, after)| after.split_once('\n')) {
                return rest.to_owned();
            }
            let running = matches!(self.watchdog.try_wait(), Ok(None));
            assert!(running && start.elapsed() < START_TIMEOUT, "the server did not start:\n{log}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn wrapper_id(&self) -> u32 {
        self.watchdog.id()
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("read the server's log")).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        if let Err(error) = self.watchdog.wait() {
            eprintln!("cannot stop a server: {error}");
        }
    }
}
