//! Containers and volumes: their records in the store, running them, and reading what they wrote.
//!
//! ```text
//! containers/ID/      generated files of /etc, the log, the status, a pipe that stops it, and its control socket
//! volumes/NAME/data/  a volume; for an anonymous one, NAME may be a link into the pool
//! ```
//!
//! There is no daemon. A container runs for as long as one process, a foreground command or a monitor, holds its
//! lock, so a record that says "running" beside a free lock is that of a process that was killed.

mod changes;
mod checkup;
mod clone;
mod commit;
mod container;
mod containers;
mod control;
mod copy;
mod create;
mod diff;
mod environment;
mod error;
mod exec;
mod experiments;
mod health;
mod log;
mod logs;
pub mod measure;
mod monitor;
mod mounts;
mod names;
mod pause;
mod ports;
mod processes;
mod remove;
mod remove_volumes;
mod requests;
mod service;
mod signals;
mod space;
mod spec;
mod start;
mod status;
mod stop;
mod view;
mod volumes;

pub use checkup::Checkup;
pub use clone::Cloned;
pub use commit::Commit;
pub use container::{Container, State};
pub use containers::Containers;
pub use copy::CopyOptions;
pub use create::{NewContainer, RunOptions};
pub use diff::Difference;
pub use environment::read_env_file;
pub use error::{Error, NOT_STARTED, Result};
pub use exec::ExecOptions;
pub use logs::{LogOptions, LogSink};
pub use monitor::enter_if_monitor;
pub use mounts::{Mount, Source};
pub use ports::Publication;
pub use service::Service;
pub use signals::parse_signal;
pub use space::{Prunable, Pruned, Pruning, Share, Space};
pub use status::{Health, Probe, Status, Verdict};
pub use stop::Stop;
pub use view::View;
pub use volumes::Volume;
