//! The namespaces that a process needs before it mounts anything, so that no mount outlives it or shows on
//! the host.

use std::io;

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::UnshareFlags;

use crate::{root_namespace, user_namespace};

/// Proof that the namespaces were entered, or the reason why this process must not mount.
#[derive(Clone, Debug)]
pub struct Isolation {
    refusal: Option<String>,
}

impl Isolation {
    pub fn refused(reason: impl Into<String>) -> Self {
        Self { refusal: Some(reason.into()) }
    }

    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }
}

/// Enters a user namespace unless this is root and may mount, then a private mount namespace. It may execute
/// the program anew, and must come before the first thread. A refusal is no error: much can be done without mounting.
pub fn enter() -> io::Result<Isolation> {
    let is_root = rustix::process::geteuid().is_root();
    // AppArmor grants the user namespace, and then denies what it is for.
    let error = match user_namespace::enter() {
        Err(error) => error,
        Ok(()) => match enter_mount_namespace() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && is_root => {
                match root_namespace::enter() {
                    Ok(()) => return enter_mount_namespace(),
                    Err(error) => error,
                }
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => error,
            other => return other,
        },
    };
    Ok(Isolation::refused(if is_root {
        format!(
            "this process may not mount, even in a user namespace ({error}); in a container, it needs CAP_SYS_ADMIN"
        )
    } else {
        format!(
            "this system does not give ordinary users a user namespace ({error}); run as root, or see the \
                 sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone and \
                 kernel.apparmor_restrict_unprivileged_userns"
        )
    }))
}

/// Moves the calling thread, and the threads that it starts later, into a new mount namespace.
pub fn enter_mount_namespace() -> io::Result<Isolation> {
    // SAFETY: only `FILES` can make unsharing unsound, by splitting the descriptor table.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    // The host's unmounts still reach us, so we never keep its filesystems busy.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    Ok(Isolation { refusal: None })
}
