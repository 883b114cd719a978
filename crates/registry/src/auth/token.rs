//! Getting a bearer token from a registry's token server.

use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::credentials::Credentials;
use crate::error::Result;
use crate::http::{Http, Request, basic_authorization};
use crate::url::Url;

const MAX_ANSWER_BYTES: u64 = 1 << 20;
const CLIENT_ID: &str = "overply";

pub(crate) struct Token {
    pub(crate) value: String,
    pub(crate) renew_at: Instant,
    pub(crate) refresh_token: Option<String>,
}

#[derive(Deserialize)]
struct Answer {
    token: Option<String>,
    access_token: Option<String>,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
}

pub(crate) struct TokenRequest<'a> {
    pub(crate) realm: Url,
    pub(crate) service: Option<&'a str>,
    pub(crate) scopes: &'a [String],
    pub(crate) credentials: Option<&'a Credentials>,
}

impl TokenRequest<'_> {
    pub(crate) fn send(&self, http: &Http) -> Result<Token> {
        let asked_at = Instant::now();
        let response = match self.credentials {
            Some(Credentials::IdentityToken(token)) => {
                http.send(&self.form(&[("grant_type", "refresh_token"), ("refresh_token", token)]), None)?
            }
            Some(Credentials::Password { username, password }) => {
                let response = http.send(&self.query(), Some(&basic_authorization(username, password)))?;
                if matches!(response.status(), 404 | 405) {
                    // Some servers speak only OAuth.
                    let grant = [("grant_type", "password"), ("username", username), ("password", password)];
                    http.send(&self.form(&grant), None)?
                } else {
                    response
                }
            }
            _ => http.send(&self.query(), None)?,
        };
        let mut response = response.success()?;
        let answer: Answer = response.json(MAX_ANSWER_BYTES)?;
        let value = [answer.token, answer.access_token].into_iter().flatten().find(|token| !token.is_empty());
        let lifetime = Duration::from_secs(answer.expires_in.filter(|&s| s > 0).unwrap_or(60).into());
        Ok(Token {
            value: value.ok_or_else(|| response.bad("it holds no token"))?,
            renew_at: asked_at + lifetime * 3 / 4,
            refresh_token: answer.refresh_token.filter(|token| !token.is_empty()),
        })
    }

    fn query(&self) -> Request<'static> {
        let service = self.service.map(|service| ("service", service));
        let scopes = self.scopes.iter().map(|scope| ("scope", scope.as_str()));
        // Only a login has no scope; it asks for an identity token to save in place of the password.
        let login = [("offline_token", "true"), ("client_id", CLIENT_ID)];
        let parameters =
            service.into_iter().chain(scopes).chain(login.into_iter().filter(|_| self.scopes.is_empty()));
        Request::get(
            parameters.fold(self.realm.clone(), |url, (name, value)| url.with_parameter(name, value)),
        )
    }

    fn form(&self, grant: &[(&str, &str)]) -> Request<'static> {
        let scope = self.scopes.join(" ");
        let common =
            [("client_id", CLIENT_ID), ("service", self.service.unwrap_or_default()), ("scope", &scope)];
        Request::form(self.realm.clone(), &[grant, &common].concat())
    }
}
