//! HTTP with timeouts, proxies, private authorities, careful redirects, retries and resumed bodies.

mod agent;
mod connectors;
mod forward_proxy;
mod request;
mod response;
mod resume;
mod retry;
mod trust;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ureq::http::Method;
use ureq::{Agent, ProxyProtocol};

pub(crate) use self::agent::{tcp_agent, unix_agent};
pub use self::request::basic_authorization;
pub(crate) use self::request::{Body, Request};
pub(crate) use self::response::Response;
pub(crate) use self::resume::ResumingBody;
pub(crate) use self::retry::Retry;
pub(crate) use self::trust::Trust;
use crate::error::{Error, Result};
use crate::hosts::is_loopback;
use crate::settings::Settings;
use crate::url::Url;

const MAX_REDIRECTS: usize = 10;

/// Talks to one server, and to those that it sends us to.
pub(crate) struct Http {
    settings: Arc<Settings>,
    trust: Trust,
    plain_http_anywhere: bool,
    agents: Mutex<HashMap<url::Origin, Agent>>,
}

impl Http {
    pub(crate) fn new(settings: Arc<Settings>, trust: Trust, plain_http_anywhere: bool) -> Self {
        Self { settings, trust, plain_http_anywhere, agents: Mutex::default() }
    }

    pub(crate) fn retry(&self) -> Retry {
        Retry::new(self.settings.retries)
    }

    /// Sends `request` once and follows its redirects. Any status is a success.
    ///
    /// `authorization` and a form go only to the scheme, host and port of the first URL.
    pub(crate) fn send(&self, request: &Request, authorization: Option<&str>) -> Result<Response> {
        follow_redirects(request, |hop| {
            self.exchange(hop, authorization.filter(|_| hop.url.origin() == request.url.origin()))
        })
    }

    pub(crate) fn exchange(&self, request: &Request, authorization: Option<&str>) -> Result<Response> {
        request.run(&self.agent_for(&request.url)?, authorization)
    }

    fn agent_for(&self, url: &Url) -> Result<Agent> {
        if !(url.is_https()
            || self.plain_http_anywhere
            || is_loopback(url.host())
            || self.settings.is_insecure(url))
        {
            return Err(Error::PlainHttp { url: url.to_string() });
        }
        let mut agents = self.agents.lock();
        if let Some(agent) = agents.get(&url.origin()) {
            return Ok(agent.clone());
        }
        let proxy = self.settings.proxy_for(url)?;
        let tls = url.is_https() || proxy.as_ref().is_some_and(|p| p.protocol() == ProxyProtocol::Https);
        let agent = tcp_agent(tls.then_some(&self.trust), proxy, Some(self.settings.timeout))?;
        agents.insert(url.origin(), agent.clone());
        Ok(agent)
    }
}

/// Gives `request` to `exchange`, and again for each place that it is redirected to.
pub(crate) fn follow_redirects(
    request: &Request,
    exchange: impl Fn(&Request) -> Result<Response>,
) -> Result<Response> {
    let mut hop = request.clone();
    for _ in 0..=MAX_REDIRECTS {
        if hop.url.origin() != request.url.origin() && matches!(hop.body, Body::Form(_)) {
            let problem = format!("it redirects our credentials to {}", hop.url);
            return Err(Error::BadAnswer { url: request.url.to_string(), problem });
        }
        let response = exchange(&hop)?;
        let keeps_method = matches!(hop.method, Method::GET | Method::HEAD);
        match (response.status(), response.header("location")) {
            (307 | 308, Some(location)) => hop.url = hop.url.join(location)?,
            (301..=303, Some(location)) if keeps_method => hop.url = hop.url.join(location)?,
            _ => return Ok(response),
        }
        tracing::debug!("{} redirects to {}", response.url, hop.url);
        response.discard();
    }
    let problem = format!("more than {MAX_REDIRECTS} redirects");
    Err(Error::BadAnswer { url: request.url.to_string(), problem })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_needs_loopback_or_a_setting() {
        let insecure =
            |name: &str| (name == "OVERPLY_INSECURE_REGISTRIES").then(|| "lab.example:5000".into());
        let http = Http::new(Settings::from_variables(insecure).unwrap().into(), Trust::default(), false);
        let agent = |url| http.agent_for(&Url::parse(url).unwrap());
        assert!(agent("http://127.0.0.1:5000").is_ok());
        assert!(agent("http://lab.example:5000").is_ok());
        assert!(matches!(agent("http://lab.example:5001"), Err(Error::PlainHttp { .. })));
    }
}
