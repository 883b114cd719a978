//! Keeping the C library from loading name service modules.

/// From now on, hosts are looked up only in `/etc/hosts` and the DNS. Otherwise glibc loads the libraries
/// that `/etc/nsswitch.conf` names at the time of a lookup, from whichever root is there then.
pub fn use_only_built_in_sources() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                sources: *const libc::c_char,
            ) -> libc::c_int;
        }
        // SAFETY: both strings end in NUL and are only read.
        if unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) } != 0 {
            tracing::debug!("host names are still looked up as /etc/nsswitch.conf says");
        }
    }
}
