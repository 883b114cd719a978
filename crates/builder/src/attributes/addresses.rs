//! Values that name another machine.

use std::net::IpAddr;

use overply_plan::GitUrl;

use super::{Parsed, text};
use crate::ContextLocation;

/// A git repository or a download, if `value` is the address of one.
pub fn remote_context(value: &str) -> Parsed<Option<ContextLocation>> {
    let is_url = value.starts_with("http://") || value.starts_with("https://");
    let git = GitUrl::parse(value).map_err(text)?.map(ContextLocation::Git);
    Ok(git.or(is_url.then(|| ContextLocation::Url(value.to_owned()))))
}

/// An entry for `/etc/hosts`.
pub fn extra_host(value: &str) -> Parsed<(String, Option<IpAddr>)> {
    let (name, address) = value.split_once('=').or(value.split_once(':')).ok_or("expected HOST:IP")?;
    if name.is_empty() || name.contains(|character: char| !character.is_ascii_graphic() || character == '#') {
        return Err(format!("{name:?} is not a host name"));
    }
    if address == "host-gateway" {
        return Ok((name.to_owned(), None));
    }
    let address = address.trim_matches(['[', ']']);
    Ok((name.to_owned(), Some(address.parse().map_err(|_| format!("{address:?} is not an IP address"))?)))
}
