//! Plain HTTP through a proxy. ureq would ask for a tunnel, which most proxies allow to port 443 only.

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};
use ureq::{Error, Proxy};

use super::request::basic_authorization;

/// Connects to the proxy in place of the server, and puts the whole URL into the request line.
#[derive(Clone, Debug)]
pub(super) struct ForwardProxy(pub(super) Proxy);

impl Resolver for ForwardProxy {
    fn resolve(&self, _: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        DefaultResolver::default().resolve(self.0.uri(), config, timeout)
    }
}

impl<In: Transport> Connector<In> for ForwardProxy {
    type Out = Forwarded<In>;

    fn connect(&self, details: &ConnectionDetails, below: Option<In>) -> Result<Option<Self::Out>, Error> {
        let pending = Some((self.0.clone(), details.uri.clone()));
        Ok(below.map(|below| Forwarded { below, pending }))
    }
}

#[derive(Debug)]
pub(super) struct Forwarded<In> {
    below: In,
    /// Taken once the request line has gone out.
    pending: Option<(Proxy, Uri)>,
}

impl<In: Transport> Transport for Forwarded<In> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.below.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let Some((proxy, uri)) = self.pending.take() else {
            return self.below.transmit_output(amount, timeout);
        };
        let too_long = || Error::BadUri("the request is too long for a proxy".into());
        let output = self.below.buffers().output();
        let head = String::from_utf8_lossy(&output[..amount]);
        let (line, headers) = head.split_once("\r\n").ok_or_else(too_long)?;
        let method = line.split(' ').next().unwrap_or_default();
        let login =
            proxy.username().map(|user| basic_authorization(user, proxy.password().unwrap_or_default()));
        let login = login.map(|value| format!("proxy-authorization: {value}\r\n")).unwrap_or_default();
        let head = format!("{method} {uri} HTTP/1.1\r\n{login}{headers}");
        output.get_mut(..head.len()).ok_or_else(too_long)?.copy_from_slice(head.as_bytes());
        self.below.transmit_output(head.len(), timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.below.await_input(timeout)
    }

    /// Only a connection's first request line is rewritten, so it serves one request.
    fn is_open(&mut self) -> bool {
        false
    }
}
