//! The container's own copies of `/etc/hosts`, `/etc/resolv.conf` and `/etc/hostname`.

use std::fs;
use std::net::IpAddr;

use crate::error::{Context, Error, Result};
use crate::network::{Uplink, read_host_file};
use crate::spec::{Mount, Spec};

const LOOPBACK_HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";

/// Writes the files into the scratch directory and gives their mounts.
pub(crate) fn generate(spec: &Spec, uplink: &Uplink) -> Result<Vec<Mount>> {
    let shared = uplink.is_shared().then(|| read_host_file("/etc/hosts")).filter(|hosts| !hosts.is_empty());
    let hosts = shared.as_deref().unwrap_or(LOOPBACK_HOSTS);
    let mut hosts = hosts_with(hosts, &spec.extra_hosts, || uplink.host_address())?;
    hosts.push_str(&hosts_line(&spec.hostname, [127, 0, 0, 1].into())?);
    let mut files = vec![("hosts", hosts), ("resolv.conf", uplink.resolv_conf())];
    if spec.like_docker_run {
        files.push(("hostname", format!("{}\n", spec.hostname)));
    }
    let write = |(name, text)| {
        let source = spec.scratch.join(name);
        fs::write(&source, text).cannot(format_args!("write {source:?}"))?;
        Ok(Mount::Bind { source, target: format!("/etc/{name}").into(), read_only: spec.read_only })
    };
    files.into_iter().map(write).collect()
}

/// The text of a hosts file in which `extra` overrides `hosts`. A missing address is `own_address`.
pub fn hosts_with(
    hosts: &str,
    extra: &[(String, Option<IpAddr>)],
    own_address: impl Fn() -> IpAddr,
) -> Result<String> {
    let mut hosts =
        without_names(hosts, |name| extra.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)));
    for (name, address) in extra {
        hosts.push_str(&hosts_line(name, address.unwrap_or_else(&own_address))?);
    }
    Ok(hosts)
}

fn hosts_line(name: &str, address: IpAddr) -> Result<String> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '#') {
        return Err(Error::setup(format_args!("add {name:?} to /etc/hosts"), "it is not a host name"));
    }
    Ok(format!("{address}\t{name}\n"))
}

/// Resolvers give every address that a name has in the file, so coming first would not be enough to override it.
fn without_names(hosts: &str, is_overridden: impl Fn(&str) -> bool) -> String {
    let edited = hosts.lines().filter_map(|line| {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let address = words.next().unwrap_or_default();
        let (dropped, kept): (Vec<&str>, Vec<&str>) = words.partition(|name| is_overridden(name));
        if dropped.is_empty() {
            return Some(format!("{line}\n"));
        }
        (!kept.is_empty()).then(|| format!("{address}\t{}\n", kept.join(" ")))
    });
    edited.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overridden_name_leaves_its_lines_and_its_neighbours_stay() {
        let hosts = "# db\n10.0.0.1 db\n10.0.0.2  web db mail # old\n\n10.0.0.3  db2 # db";
        assert_eq!(
            without_names(hosts, |name| name == "db"),
            "# db\n10.0.0.2\tweb mail\n\n10.0.0.3  db2 # db\n"
        );
    }
}
