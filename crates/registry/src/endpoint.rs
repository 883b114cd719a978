//! One registry or mirror: finding its scheme, and sending it authenticated requests.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::auth::{Authenticator, Challenge, FindCredentials, saved_credentials};
use crate::error::{Error, Result, quote_foreign};
use crate::hosts::is_loopback;
use crate::http::{Http, Request, Response, Trust, follow_redirects};
use crate::settings::{DOCKER_HUB, Mirror, Settings, registry_name};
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
    settings: Arc<Settings>,
    others: Mutex<HashMap<OriginAndScopes, Arc<Other>>>,
}

type OriginAndScopes = (url::Origin, Vec<String>);

/// A server that some requests are sent on to, with the scopes that it wants in place of theirs.
struct Other {
    endpoint: Endpoint,
    scopes: Vec<String>,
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
        let candidates = match (is_loopback(secure.host()), insecure || settings.access_to(name).plain_http) {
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
        let mut candidates = vec![url.at("/v2/")];
        if url.is_https() && settings.access_to(name).plain_http {
            candidates.push(Url::parse(&format!("http://{name}/v2/"))?);
        }
        Self::new(settings, name, candidates, insecure, find)
    }

    fn new(
        settings: &Arc<Settings>,
        name: &str,
        candidates: Vec<Url>,
        insecure: bool,
        credentials: FindCredentials,
    ) -> Result<Self> {
        let (access, mut trust) =
            (settings.access_to(name), Trust::from_certs_dirs(&settings.certs_dirs, name)?);
        trust.skip_verification = insecure || access.skip_verification;
        trust.authorities.extend(access.authority.clone());
        trust.identity = access.identity.clone().or(trust.identity);
        Ok(Self {
            name: name.into(),
            http: Http::new(settings.clone(), trust, insecure || access.plain_http),
            candidates,
            api: Mutex::default(),
            authenticator: Mutex::new(Authenticator::new(credentials)),
            warnings: Mutex::default(),
            settings: settings.clone(),
            others: Mutex::default(),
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
                    // A challenge from a host that we were redirected to could lead our credentials anywhere.
                    if let Some(challenge) =
                        challenge_of(&response).filter(|_| response.url.origin() == url.origin())
                    {
                        self.authenticator().challenged(challenge, &[], None);
                    }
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

    /// Sends `request` and follows its redirects. A server that asks gets its own credentials, and no other's.
    /// A refusal is an error that names `what`; any other status is a success.
    pub(crate) fn send(&self, request: &Request, scopes: &[String], what: &str) -> Result<Response> {
        let home = self.api()?.origin();
        follow_redirects(request, |hop| {
            if hop.url.origin() == home {
                self.exchange(hop, scopes, what)
            } else {
                self.exchange_elsewhere(hop, scopes, what)
            }
        })
    }

    /// A host that we were sent to is taken for plain storage until it sends a challenge.
    fn exchange_elsewhere(&self, request: &Request, scopes: &[String], what: &str) -> Result<Response> {
        let key = (request.url.origin(), scopes.to_vec());
        let known = self.others.lock().get(&key).cloned();
        if let Some(other) = known {
            return other.endpoint.exchange(request, &other.scopes, what);
        }
        let response = self.http.exchange(request, None)?;
        let Some(challenge) = challenge_of(&response) else { return Ok(response) };
        response.discard();
        let scopes = match &challenge {
            Challenge::Bearer { scope: Some(scope), .. } => scope.split(' ').map(str::to_owned).collect(),
            _ => scopes.to_vec(),
        };
        // It is trusted by its own settings: an insecure registry must not expose another's password.
        let (settings, name) = (&self.settings, registry_name(&request.url.to_string()));
        let insecure = settings.is_insecure(&request.url);
        let endpoint = Self::new(settings, &name, Vec::new(), insecure, saved_credentials(settings, &name))?;
        endpoint.authenticator().challenged(challenge, &scopes, None);
        let other = Arc::new(Other { endpoint, scopes });
        self.others.lock().insert(key, other.clone());
        other.endpoint.exchange(request, &other.scopes, what)
    }

    /// One request to this server, sent again if a refusal leads to other credentials.
    fn exchange(&self, request: &Request, scopes: &[String], what: &str) -> Result<Response> {
        let renewals = self.authenticator().renewals();
        match self.answer_challenge(request, scopes, what) {
            Err(Error::Denied { .. }) if self.authenticator().renew_credentials(renewals)? => {
                tracing::debug!("{} refused its credentials; trying the new ones", self.name);
                self.answer_challenge(request, scopes, what)
            }
            outcome => outcome,
        }
    }

    fn answer_challenge(&self, request: &Request, scopes: &[String], what: &str) -> Result<Response> {
        let denied = |message| Error::Denied { registry: self.name.clone(), what: what.into(), message };
        let authorize = || match self.authenticator().authorization(&self.http, scopes) {
            Err(Error::Status { status: 400 | 401 | 403, message, .. }) => Err(denied(message)),
            other => other,
        };
        let sent = authorize()?;
        let mut response = self.http.exchange(request, sent.as_deref())?;
        if let Some(challenge) = challenge_of(&response) {
            self.authenticator().challenged(challenge, scopes, sent.as_deref());
            if let Some(renewed) = authorize()?
                && (Some(&renewed) != sent.as_ref() || renewed.starts_with("Bearer "))
            {
                response.discard();
                response = self.http.exchange(request, Some(&renewed))?;
            }
        }
        self.note_warnings(&response);
        match response.status() {
            401 | 403 => Err(denied(response.message())),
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
}

fn challenge_of(response: &Response) -> Option<Challenge> {
    Challenge::choose(response.headers("www-authenticate")).filter(|_| response.status() == 401)
}
