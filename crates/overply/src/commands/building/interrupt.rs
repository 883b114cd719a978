//! Ctrl-C and its kin stop the build in order.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use overply_builder::{InPlaceExecutor, Output, Target};
use overply_runtime::Cancel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::failure::Failure;
use crate::output;

/// What waits for a server or a lock does not notice that it is cancelled.
const PATIENCE: Duration = Duration::from_secs(2);

const SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];

static IS_UNWATCHED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));

pub struct Interrupt(Arc<OnceLock<i32>>);

/// The first process of a container ignores the signals that it does not handle. This starts no thread.
pub fn exit_until_watched() -> Result<(), Failure> {
    for signal in SIGNALS.into_iter().filter(|_| std::process::id() == 1) {
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, IS_UNWATCHED.clone())?;
    }
    Ok(())
}

/// Exiting at any moment is safe: mounts and containers end with the process, and files appear whole.
/// Only a directory of files can be left half written, so that is waited for until a second signal.
/// An in-place step is always waited for, until it has given the root back.
pub fn watch(cancel: Cancel, outputs: &[Output]) -> Result<Interrupt, Failure> {
    let must_wait = outputs.iter().any(|output| matches!(output.target, Target::Files(_)));
    let (mut signals, received) = (Signals::new(SIGNALS)?, Arc::new(OnceLock::new()));
    IS_UNWATCHED.store(false, Ordering::SeqCst);
    let interrupt = Interrupt(received.clone());
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        received.get_or_init(|| signal);
        output::stop_waiting();
        cancel.cancel();
        if must_wait {
            signals.forever().next();
        } else {
            std::thread::sleep(PATIENCE);
        }
        InPlaceExecutor::leave_the_root_for_good();
        output::status("error: interrupted");
        // `process::exit` would flush stdout, whose reader may have stalled.
        signal_hook::low_level::exit(128 + signal);
    })?;
    Ok(interrupt)
}

impl Interrupt {
    /// If a signal came, it is the reason for whatever failed.
    pub fn failure(&self) -> Option<Failure> {
        self.0.get().map(|signal| Failure::new("interrupted").exit_code(128 + *signal as u8))
    }
}
