//! One registry or mirror: finding its scheme, and sending it authenticated requests.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::auth::{Authenticator, Challenge, FindCredentials};
use crate::error::{Error, Result, quote_foreign};
use crate::hosts::is_loopback;
use crate::http::{Http, Request, Response, Trust};
use crate::settings::{DOCKER_HUB, Mirror, Settings};
use crate::url::Url;

const MAX_WARNINGS: usize = 16;

pub(crate) struct Endpoint {
    /// The name under which its credentials are filed.
    pub(crate) name: String,
    pub(crate) http: Http,
    /// `/v2/` under each scheme that may be tried, in order.
    candidates: Vec<Url>,
    api: Mutex<Option<Url>>,
    authenticator: Mutex<Authenticator>,
    warnings: Mutex<BTreeSet<String>>,
}

impl Endpoint {
    pub(crate) fn registry(
        settings: &Arc<Settings>,
        name: &str,
        credentials: FindCredentials,
    ) -> Result<Self> {
        let address = if name == DOCKER_HUB { "registry-1.docker.io" } else { name };
        let secure = Url::parse(&format!("https://{address}/v2/"))?;
        let plain = Url::parse(&format!("http://{address}/v2/"))?;
        let insecure = settings.is_insecure(&secure) || settings.is_insecure(&plain);
        let candidates = match (is_loopback(secure.host()), insecure) {
            (true, _) => vec![plain, secure],
            (false, true) => vec![secure, plain],
            (false, false) => vec![secure],
        };
        Self::new(settings, name, candidates, insecure, credentials)
    }

    /// A mirror's URL states its scheme, which is setting enough for plain HTTP.
    pub(crate) fn mirror(settings: &Arc<Settings>, mirror: &Mirror, find: FindCredentials) -> Result<Self> {
        let Mirror { name, url, .. } = mirror;
        let insecure = settings.is_insecure(url) || !url.is_https();
        Self::new(settings, name, vec![url.at("/v2/")], insecure, find)
    }

    fn new(
        settings: &Arc<Settings>,
        name: &str,
        candidates: Vec<Url>,
        insecure: bool,
        credentials: FindCredentials,
    ) -> Result<Self> {
        let trust =
            Trust { skip_verification: insecure, ..Trust::from_certs_dirs(&settings.certs_dirs, name)? };
        Ok(Self {
            name: name.into(),
            http: Http::new(settings.clone(), trust, insecure),
            candidates,
            api: Mutex::default(),
            authenticator: Mutex::new(Authenticator::new(credentials)),
            warnings: Mutex::default(),
        })
    }

    pub(crate) fn authenticator(&self) -> MutexGuard<'_, Authenticator> {
        self.authenticator.lock()
    }

    /// The URL of `/v2/`. The first call asks the server, without credentials.
    pub(crate) fn api(&self) -> Result<Url> {
        let mut api = self.api.lock();
        if let Some(known) = &*api {
            return Ok(known.clone());
        }
        let mut failure = None;
        for url in &self.candidates {
            let error = match self.http.send(&Request::get(url.clone()), None) {
                // What a TLS port says to plain HTTP.
                Ok(response) if response.status() == 400 && !url.is_https() => response.into_error(),
                Ok(response) => {
                    self.note_challenge(url, &response, &[], None);
                    response.discard();
                    return Ok(api.insert(url.clone()).clone());
                }
                Err(error) => error,
            };
            // A plain server that stalled would otherwise be reported as speaking bad TLS.
            if !failure.as_ref().is_some_and(Error::is_transient) {
                failure = Some(error);
            }
        }
        Err(failure.unwrap_or(Error::Unreachable { url: self.name.clone(), cause: "no address".into() }))
    }

    /// Sends `request` with credentials if it is for this server, and again if they are challenged.
    /// A refusal is an error that names `what`; any other status is a success.
    pub(crate) fn send(&self, request: &Request, scopes: &[String], what: &str) -> Result<Response> {
        let api = self.api()?;
        let denied = |message| Error::Denied { registry: self.name.clone(), what: what.into(), message };
        let authorize = || match self.authenticator().authorization(&self.http, scopes) {
            Err(Error::Status { status: 400 | 401 | 403, message, .. }) => Err(denied(message)),
            other => other,
        };
        let sent = if request.url.origin() == api.origin() { authorize()? } else { None };
        let mut response = self.http.send(request, sent.as_deref())?;
        if self.note_challenge(&api, &response, scopes, sent.as_deref())
            && request.url.origin() == api.origin()
            && let Some(renewed) = authorize()?
            && (Some(&renewed) != sent.as_ref() || renewed.starts_with("Bearer "))
        {
            response.discard();
            response = self.http.send(request, Some(&renewed))?;
        }
        self.note_warnings(&response);
        match response.status() {
            401 | 403 if response.url.origin() == api.origin() => Err(denied(response.message())),
            _ => Ok(response),
        }
    }

    /// What the server has warned of so far, each text once.
    pub(crate) fn warnings(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.warnings.lock()
    }

    fn note_warnings(&self, response: &Response) {
        let texts = response.headers("warning").flat_map(|header| header.split("299 - \"").skip(1));
        let mut warnings = self.warnings();
        for (text, _) in texts.filter_map(|text| text.rsplit_once('"')) {
            if warnings.len() < MAX_WARNINGS {
                warnings.insert(format!("{}: {}", self.name, quote_foreign(&text.replace("\\\"", "\""))));
            }
        }
    }

    /// A challenge from a host that we were redirected to could lead our credentials anywhere.
    fn note_challenge(
        &self,
        api: &Url,
        response: &Response,
        scopes: &[String],
        rejected: Option<&str>,
    ) -> bool {
        if response.status() != 401 || response.url.origin() != api.origin() {
            return false;
        }
        let Some(challenge) = Challenge::choose(response.headers("www-authenticate")) else { return false };
        self.authenticator().challenged(challenge, scopes, rejected);
        true
    }
}
