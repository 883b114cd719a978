//! Runs one process in a container, on a root filesystem that the caller has mounted.
//!
//! ```text
//! caller          `run`: moves input, output and signals
//! └ helper        our binary again, single-threaded: makes and removes mount points and the cgroup
//!   └ supervisor  first process of an outer PID namespace: when it ends, the kernel kills all below it
//!     └ init      first process of the container: mounts, drops privileges, becomes the command
//! ```
//!
//! The supervisor ends when the caller's socket closes or the helper dies, so no container outlives either.
//! libcontainer prepares the root, the terminal and the credentials. Its `ContainerBuilder` is not used:
//! that always joins every cgroup hierarchy, which is slow, needs root and leaves directories after a kill.

mod cancel;
mod devices;
mod error;
mod exec;
mod filesystem;
mod helper;
mod in_root;
mod init;
mod network_files;
mod protocol;
mod run;
mod seccomp;
mod spec;
mod stubs;
mod terminal;
mod user;

pub use cancel::Cancel;
pub use error::{Error, Result};
pub use helper::{enter_if_helper, wait_until_ended};
pub use run::{Runtime, Stdio, Stream};
pub use spec::{Exit, Mount, Network, Spec};
pub use stubs::own_mount_points;
pub use user::{User, resolve_owner, resolve_user};
