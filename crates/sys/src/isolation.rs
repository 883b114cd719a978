//! The namespaces that a process needs before it mounts anything, and why it may lack them.

use std::io;
use std::sync::OnceLock;

use crate::{mount_namespace, user_namespace};

static REFUSAL: OnceLock<String> = OnceLock::new();

/// Enters a user namespace unless this is root, then a private mount namespace. It must come before the
/// first thread. A refusal is no error, because much can be done without mounting: see [`refusal`].
pub fn enter() -> io::Result<()> {
    let is_root = rustix::process::geteuid().is_root();
    // AppArmor grants the user namespace, and then denies what it is for.
    let error = match user_namespace::enter() {
        Err(error) => error,
        Ok(()) => match mount_namespace::enter_private() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => error,
            other => return other,
        },
    };
    REFUSAL.get_or_init(|| {
        if is_root {
            format!("this process may not mount ({error}); in a container, it needs CAP_SYS_ADMIN")
        } else {
            format!(
                "this system does not give ordinary users a user namespace ({error}); run as root, or see the \
                 sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone and \
                 kernel.apparmor_restrict_unprivileged_userns"
            )
        }
    });
    Ok(())
}

/// Why this process cannot mount, if [`enter`] was refused.
pub fn refusal() -> Option<&'static str> {
    REFUSAL.get().map(String::as_str)
}
