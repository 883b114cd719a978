//! Giving git the credentials of a URL or of a secret, in ways that put them into no file.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::http::basic_authorization;
use crate::url::Url;

const HEADER_SECRET: &str = "GIT_AUTH_HEADER";
const TOKEN_SECRET: &str = "GIT_AUTH_TOKEN";
const TOKEN_USER: &str = "x-access-token";
const HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$OVERPLY_GIT_USER" "$OVERPLY_GIT_PASSWORD"; }; f"#;

/// A build's secret that BuildKit gives to git over HTTP(S).
#[derive(Clone, Copy)]
pub struct GitSecret<'a> {
    is_token: bool,
    value: &'a [u8],
}

impl<'a> GitSecret<'a> {
    /// One that ends in `.HOST[:PORT]` comes first, and a header comes before a token.
    pub fn names(remote: &str) -> impl Iterator<Item = String> {
        let address = server(remote).rsplit(['/', '@']).nth(1);
        let ends = address.into_iter().flat_map(|address| [format!(".{address}"), String::new()]);
        ends.flat_map(|end| [HEADER_SECRET, TOKEN_SECRET].map(|name| format!("{name}{end}")))
    }

    pub fn choose(remote: &str, secrets: &'a BTreeMap<String, Vec<u8>>) -> Option<Self> {
        Self::names(remote).find_map(|name| {
            let value = secrets.get(&name)?.trim_ascii();
            (!value.is_empty()).then_some(Self { is_token: name.starts_with(TOKEN_SECRET), value })
        })
    }

    fn text(self) -> Result<&'a str> {
        let text = str::from_utf8(self.value).ok().filter(|text| !text.contains(char::is_control));
        text.ok_or_else(|| Error::Setting {
            name: format!("the secret {}", if self.is_token { TOKEN_SECRET } else { HEADER_SECRET }),
            problem: "it must be one line of text".into(),
        })
    }
}

#[derive(Default)]
pub(super) struct Login {
    pub(super) config: Vec<(String, String)>,
    pub(super) variables: Vec<(&'static str, String)>,
    /// The configuration that sends a secret without being asked for it.
    pub(super) header: Vec<(String, String)>,
}

impl Login {
    /// `public` is `remote` without its login.
    pub(super) fn new(remote: &str, public: &str, secret: Option<GitSecret<'_>>) -> Result<Self> {
        let mut login = Self::default();
        let is_http = remote.starts_with("http://") || remote.starts_with("https://");
        let url = is_http.then(|| Url::parse(remote)).transpose()?;
        let has_empty_password = server(remote).contains(":@");
        match url.as_ref().and_then(Url::userinfo) {
            Some((user, password)) if has_empty_password || !password.is_empty() => {
                login.answer_with(public, &user, &password)
            }
            // A lone user is a token, or tells the user's own helper which password to give.
            _ if remote != public => {
                login.config.push((format!("url.{}.insteadOf", server(remote)), server(public).into()));
            }
            _ => {}
        }
        let Some(secret) = secret.filter(|_| is_http) else { return Ok(login) };
        let mut value = secret.text()?.to_owned();
        if secret.is_token {
            login.answer_with(public, TOKEN_USER, &value);
            value = basic_authorization(TOKEN_USER, &value).replacen("Basic", "basic", 1);
        }
        // As in BuildKit, a secret for GitHub serves its other repositories too.
        let is_github = matches!(server(public), "https://github.com/" | "https://www.github.com/");
        let scope = if is_github { server(public) } else { public };
        login.header = vec![
            (format!("http.{scope}.extraHeader"), format!("Authorization: {value}")),
            (format!("http.{scope}.followRedirects"), "false".into()),
        ];
        Ok(login)
    }

    /// Takes the place of the user's helpers for this server, which git would tell to save the password.
    fn answer_with(&mut self, public: &str, user: &str, password: &str) {
        let key = format!("credential.{}.helper", server(public).trim_end_matches('/'));
        self.config.extend([(key.clone(), String::new()), (key, HELPER.into())]);
        self.variables = vec![("OVERPLY_GIT_USER", user.into()), ("OVERPLY_GIT_PASSWORD", password.into())];
    }
}

/// `url` up to the slash that starts its path.
fn server(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(slash, _)| &url[..=slash])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_password_turns_the_users_helpers_off() {
        let login = Login::new("https://token:@a.example/r", "https://a.example/r", None).unwrap();
        assert_eq!(login.config[0], ("credential.https://a.example.helper".into(), String::new()));
        assert_eq!(login.variables[0].1, "token");
    }
}
