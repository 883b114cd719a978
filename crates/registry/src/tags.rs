//! Listing a repository's tags.

use std::collections::BTreeSet;

use overply_image::{Reference, limits};
use serde::Deserialize;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::http::Request;

/// A registry whose pages lead in a circle must not hold us for ever.
const MAX_PAGES: usize = 1000;

#[derive(Deserialize)]
struct Page {
    tags: Option<Vec<String>>,
}

impl Client {
    /// Every tag of `repository`, in order. Mirrors are not asked: they know only what they have cached.
    pub fn tags(&self, repository: &Reference) -> Result<Vec<Reference>> {
        let (endpoint, name) = (self.registry(repository.registry())?, repository.familiar_name());
        let scopes = [format!("repository:{}:pull", repository.repository())];
        let api = endpoint.http.retry().run(|| endpoint.api())?;
        let (mut url, mut tags) =
            (api.at(&format!("/v2/{}/tags/list", repository.repository())), BTreeSet::new());
        for _ in 0..MAX_PAGES {
            let (page, next) = endpoint.http.retry().run(|| {
                let mut response = match endpoint.send(&Request::get(url.clone()), &scopes, &name)? {
                    missing if missing.status() == 404 => return Err(missing.not_found(name.clone())),
                    response => response.success()?,
                };
                let next = response.headers("link").find_map(next_link).map(|link| response.url.join(link));
                Ok((response.json::<Page>(limits::MANIFEST_BYTES)?, next.transpose()?))
            })?;
            for tag in page.tags.unwrap_or_default() {
                tags.insert(repository.with_tag(&tag)?);
            }
            match next {
                Some(next) => url = next,
                None => return Ok(tags.into_iter().collect()),
            }
        }
        Err(Error::BadAnswer {
            url: url.to_string(),
            problem: format!("more than {MAX_PAGES} pages of tags"),
        })
    }
}

fn next_link(header: &str) -> Option<&str> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next")).map(|(target, _)| target)
}
