//! The ureq agents that requests run on.

use std::path::Path;
use std::time::Duration;

use ureq::config::Config;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, Proxy};

use super::connectors::{TlsConnector, UnixConnector};
use super::forward_proxy::ForwardProxy;
use super::trust::Trust;
use crate::error::Result;

/// `timeout` bounds every silence, never a whole transfer.
fn config(proxy: Option<Proxy>, timeout: Option<Duration>) -> Config {
    Config::builder()
        .user_agent(concat!("overply/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections_per_host(8)
        .proxy(proxy)
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .timeout_per_write(timeout)
        .build()
}

/// Without `trust` the agent speaks plain HTTP only, and need not load the system's roots.
pub(crate) fn tcp_agent(
    trust: Option<&Trust>,
    proxy: Option<Proxy>,
    timeout: Option<Duration>,
) -> Result<Agent> {
    if trust.is_none()
        && let Some(proxy) = proxy
    {
        let proxy = ForwardProxy(proxy);
        let connector = ().chain(TcpConnector::default()).chain(proxy.clone());
        return Ok(Agent::with_parts(config(None, timeout), connector, proxy));
    }
    let config = config(proxy, timeout);
    let tcp = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
    Ok(match trust {
        None => Agent::with_parts(config, tcp, DefaultResolver::default()),
        Some(trust) => {
            let tls = TlsConnector(trust.client_config()?.into());
            Agent::with_parts(config, tcp.chain(tls), DefaultResolver::default())
        }
    })
}

pub(crate) fn unix_agent(socket: &Path) -> Agent {
    let connector = UnixConnector(socket.to_owned());
    Agent::with_parts(config(None, None), connector.clone(), connector)
}
