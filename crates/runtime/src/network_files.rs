//! The container's own copies of `/etc/hosts`, `/etc/resolv.conf` and `/etc/hostname`.

use std::fs;

use crate::error::Context;
use crate::{Error, Mount, Network, Result, Spec};

const LOOPBACK_HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";

/// Writes the files into the scratch directory and gives their mounts.
pub(crate) fn generate(spec: &Spec) -> Result<Vec<Mount>> {
    let from_host = |path| (spec.network == Network::Host).then(|| fs::read_to_string(path).ok()).flatten();
    let mut hosts = from_host("/etc/hosts").unwrap_or_else(|| LOOPBACK_HOSTS.into());
    if !hosts.ends_with('\n') {
        hosts.push('\n');
    }
    let own = (spec.hostname.clone(), [127, 0, 0, 1].into());
    for (name, address) in spec.extra_hosts.iter().chain([&own]) {
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '#') {
            return Err(Error::setup(format_args!("add {name:?} to /etc/hosts"), "it is not a host name"));
        }
        hosts.push_str(&format!("{address}\t{name}\n"));
    }
    let mut files =
        vec![("hosts", hosts), ("resolv.conf", from_host("/etc/resolv.conf").unwrap_or_default())];
    if spec.hostname_file {
        files.push(("hostname", format!("{}\n", spec.hostname)));
    }
    let write = |(name, text)| {
        let source = spec.scratch.join(name);
        fs::write(&source, text).cannot(format_args!("write {source:?}"))?;
        Ok(Mount::Bind { source, target: format!("/etc/{name}").into(), read_only: spec.read_only })
    };
    files.into_iter().map(write).collect()
}
