//! Running a container's health check, by Docker's rules.

use std::fs::File;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use overply_disk::OrDiskError;
use overply_runtime::{Cancel, Event, Spec, Stdio};

use crate::control::{Request, sleep_unless};
use crate::{Container, Containers, Error, Health, Probe, Result, Status, Verdict};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_START_INTERVAL: Duration = Duration::from_secs(5);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_RETRIES: i64 = 3;
const KEPT_PROBES: usize = 5;
const KEPT_OUTPUT_BYTES: usize = 4096;

impl Containers<'_> {
    /// Keeps the health in `status` up to date, until `stop` can be read. `process` is what each check runs.
    pub(crate) fn check_health(
        &self,
        container: &Container,
        process: &Spec,
        mut status: Status,
        stop: &File,
    ) {
        let check = container.service.health.clone().unwrap_or_default();
        let duration = |nanoseconds: i64, default| match nanoseconds {
            1.. => Duration::from_nanos(nanoseconds.unsigned_abs()),
            _ => default,
        };
        let (interval, start_period) =
            (duration(check.interval, DEFAULT_INTERVAL), duration(check.start_period, Duration::ZERO));
        // A check that is set to be frequent is no less so at the start.
        let start_interval = duration(check.start_interval, DEFAULT_START_INTERVAL.min(interval));
        let retries = if check.retries > 0 { check.retries } else { DEFAULT_RETRIES };
        let (started, mut health) = (Instant::now(), Health::default());
        let is_starting =
            |health: &Health| health.status == Verdict::Starting && started.elapsed() < start_period;
        while sleep_unless(stop, if is_starting(&health) { start_interval } else { interval }) {
            let is_excused = is_starting(&health);
            let probe = self.probe(container, process, duration(check.timeout, DEFAULT_TIMEOUT));
            if probe.exit_code == 0 {
                (health.status, health.failing_streak) = (Verdict::Healthy, 0);
            } else if !is_excused {
                health.failing_streak = health.failing_streak.saturating_add(1);
                if i64::from(health.failing_streak) >= retries {
                    health.status = Verdict::Unhealthy;
                }
            }
            health.log.push(probe);
            health.log.drain(..health.log.len().saturating_sub(KEPT_PROBES));
            status.health = Some(health.clone());
            status.save(&self.status_path(&container.id));
        }
    }

    fn probe(&self, container: &Container, process: &Spec, timeout: Duration) -> Probe {
        let (start, mut output) = (jiff::Timestamp::now().to_string(), Vec::new());
        let mut collect = |event: Event<'_>| {
            if let Event::Output(_, bytes) = event {
                output.extend(bytes.iter().take(KEPT_OUTPUT_BYTES - output.len()));
            }
        };
        let outcome = with_timeout(timeout, |cancel| {
            let connection =
                self.connect(&container.id, Request::Exec)?.ok_or(overply_runtime::Error::Ended)?;
            let stdio = Stdio::Observed { input: None, terminal: false };
            Ok(overply_runtime::join(connection, process, stdio, cancel, &mut collect)?.code())
        });
        let (exit_code, output) = match outcome {
            Ok(code) => (code.into(), String::from_utf8_lossy(&output).into_owned()),
            Err(Error::Runtime(overply_runtime::Error::Cancelled)) => {
                (-1, format!("Health check exceeded timeout ({timeout:?})"))
            }
            Err(error) => (-1, error.to_string()),
        };
        Probe { start, end: jiff::Timestamp::now().to_string(), exit_code, output }
    }
}

fn with_timeout<T>(timeout: Duration, work: impl FnOnce(&Cancel) -> Result<T>) -> Result<T> {
    let cancel = &Cancel::default();
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        let timer = move || {
            if ended.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
                cancel.cancel();
            }
        };
        thread::Builder::new().spawn_scoped(scope, timer).or_cannot("start", "a thread")?;
        work(cancel)
    })
}
