//! Runs one process in a container, on a root filesystem that the caller has mounted.
//!
//! ```text
//! caller          `run`: moves input, output and signals
//! ├ helper        our binary again, single-threaded: makes and removes mount points and cgroups
//! │ └ supervisor  first process of an outer PID namespace: when it ends, the kernel kills all below it
//! │   ├ pasta     carries the container's traffic, from its first packet or published port on
//! │   └ init      first process of the container: mounts, drops privileges, becomes the command
//! └ joiner        our binary again, for each further command: enters the container and forks it
//! ```
//!
//! The supervisor ends when the caller's socket closes or the helper dies, so no container outlives either.
//! libcontainer prepares the root, the terminal and the credentials. Its `ContainerBuilder` is not used:
//! that always joins every cgroup hierarchy, which is slow, needs root and leaves directories after a kill.

// The seccomp filter and the layouts of kernel structures are written for these.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")))]
compile_error!("Overply supports only x86-64, 64-bit ARM and 64-bit RISC-V");
#[cfg(not(all(target_os = "linux", target_endian = "little", target_pointer_width = "64")))]
compile_error!("Overply needs 64-bit, little-endian Linux");

mod bare;
mod bare_helper;
mod cancel;
mod cgroup_view;
mod cgroups;
mod devices;
mod error;
mod exec;
mod filesystem;
mod helper;
mod in_root;
mod init;
mod join;
mod launch;
mod limits;
mod network;
mod network_files;
mod own_binary;
mod pasta;
mod ports;
mod process;
mod protocol;
mod relay;
mod run;
mod seccomp;
mod socketcall;
mod spec;
mod stubs;
mod supervisor;
mod tap;
mod terminal;
mod transfer;
mod user;
mod watch;

pub use bare::BareRunner;
pub use cancel::Cancel;
pub use error::{Error, Result};
pub use helper::{enter_if_helper, wait_until_ended};
pub use limits::{Limits, Ulimit};
pub use network::Uplink;
pub use network_files::hosts_with;
pub use ports::{Port, Protocol};
pub use process::Process;
pub use relay::{Event, Stdio, Stream};
pub use run::{Runtime, join, join_detached};
pub use spec::{Exit, Mount, Network, Spec};
pub use stubs::{MTAB, own_mount_points};
pub use transfer::{Pack, Transfer, Unpack};
pub use user::{User, resolve_owner, resolve_user};
