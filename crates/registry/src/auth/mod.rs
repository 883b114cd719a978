//! Answering a registry's challenges.

mod challenge;
mod token;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::challenge::Challenge;
use self::token::{Token, TokenRequest};
use crate::credentials::{self, Credentials};
use crate::error::Result;
use crate::http::{Http, basic_authorization};
use crate::settings::Settings;
use crate::url::Url;

/// Finds the credentials. It runs only once a registry asks, as a helper can be slow or prompt.
pub(crate) type FindCredentials = Box<dyn Fn() -> Result<Option<Credentials>> + Send>;

pub(crate) fn saved_credentials(settings: &Arc<Settings>, name: &str) -> FindCredentials {
    let (settings, name) = (settings.clone(), name.to_owned());
    Box::new(move || credentials::find(&settings, &name))
}

/// What we know about authenticating to one registry.
pub(crate) struct Authenticator {
    find_credentials: FindCredentials,
    credentials: Option<Option<Credentials>>,
    /// How often the credentials have changed.
    renewals: u32,
    challenge: Option<Challenge>,
    tokens: HashMap<Vec<String>, Token>,
    /// Scopes that the registry asked for beyond those that we expected.
    extra_scopes: HashMap<Vec<String>, Vec<String>>,
}

impl Authenticator {
    pub(crate) fn new(find_credentials: FindCredentials) -> Self {
        let (tokens, extra_scopes) = Default::default();
        Self { find_credentials, credentials: None, renewals: 0, challenge: None, tokens, extra_scopes }
    }

    pub(crate) fn renewals(&self) -> u32 {
        self.renewals
    }

    /// Looks for the credentials again, as a helper's expire. Tells whether they are others than after
    /// `renewals` renewals, which another thread may have seen to.
    pub(crate) fn renew_credentials(&mut self, renewals: u32) -> Result<bool> {
        if renewals == self.renewals && self.credentials.is_some() {
            let found = Some((self.find_credentials)()?);
            if found != self.credentials {
                (self.credentials, self.renewals) = (found, renewals + 1);
                self.tokens.clear();
            }
        }
        Ok(renewals != self.renewals)
    }

    /// Takes note of a 401 to a request that carried `rejected`.
    pub(crate) fn challenged(&mut self, challenge: Challenge, scopes: &[String], rejected: Option<&str>) {
        if let Challenge::Bearer { scope: Some(scope), .. } = &challenge {
            let extra = scope.split(' ').map(str::to_owned).filter(|scope| !scopes.contains(scope));
            self.extra_scopes.insert(scopes.to_vec(), extra.collect());
        }
        // Another thread may have renewed the token meanwhile; that one stays.
        let rejected = rejected.and_then(|header| header.strip_prefix("Bearer "));
        self.tokens.retain(|_, token| Some(token.value.as_str()) != rejected);
        self.challenge = Some(challenge);
    }

    /// The Authorization header for a request that needs `scopes`.
    pub(crate) fn authorization(&mut self, http: &Http, scopes: &[String]) -> Result<Option<String>> {
        let Some(challenge) = &self.challenge else { return Ok(None) };
        if self.credentials.is_none() {
            self.credentials = Some((self.find_credentials)()?);
        }
        let credentials = self.credentials.as_ref().and_then(Option::as_ref);
        let (realm, service) = match (challenge, credentials) {
            (_, Some(Credentials::RegistryToken(token))) => return Ok(Some(format!("Bearer {token}"))),
            (Challenge::Basic, Some(Credentials::Password { username, password })) => {
                return Ok(Some(basic_authorization(username, password)));
            }
            (Challenge::Basic, _) => return Ok(None),
            (Challenge::Bearer { realm, service, .. }, _) => (realm, service.as_deref()),
        };
        if self.tokens.get(scopes).is_none_or(|token| Instant::now() >= token.renew_at) {
            let all = [scopes, self.extra_scopes.get(scopes).map_or(&[], Vec::as_slice)].concat();
            let request = TokenRequest { realm: Url::parse(realm)?, service, scopes: &all, credentials };
            self.tokens.insert(scopes.to_vec(), request.send(http)?);
        }
        Ok(self.tokens.get(scopes).map(|token| format!("Bearer {}", token.value)))
    }

    /// The identity token that a login was given, if any.
    pub(crate) fn identity_token(&self) -> Option<String> {
        self.tokens.values().find_map(|token| token.refresh_token.clone())
    }
}
