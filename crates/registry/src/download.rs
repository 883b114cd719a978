//! Plain URLs: downloads for ADD and remote contexts, and uploads of results.

use std::io::{self, Read, Write};
use std::time::SystemTime;

use flate2::read::MultiGzDecoder;
use overply_image::{Digest, Hasher};
use overply_text::redact_url;
use ring::digest::{Context, SHA384, SHA512};

use crate::client::Client;
use crate::error::{Error, Result, quote_foreign};
use crate::http::{Body, Http, Request, Response, ResumingBody, Trust, basic_authorization};
use crate::settings::registry_name;
use crate::url::Url;

/// What a download turned out to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    pub digest: Digest,
    pub size: u64,
    pub etag: Option<String>,
    pub modified: Option<SystemTime>,
}

impl Client {
    /// Writes the content at `url` to `sink`, and fails if it does not match `checksum`
    /// (`sha256:`, `sha384:` or `sha512:`, and hex digits).
    ///
    /// Given the `etag` of an earlier download, it writes nothing and returns `None` if the server
    /// says that this is still current.
    pub fn download(
        &self,
        url: &str,
        etag: Option<&str>,
        checksum: Option<&str>,
        sink: &mut dyn Write,
    ) -> Result<Option<Download>> {
        let (http, url, authorization) = self.reach(url)?;
        let mut wide_hasher = checksum.and_then(wide_hasher);
        let get = |header: Option<(&'static str, String)>| {
            http.send(&Request::get(url.clone()).optional_header(header), authorization.as_deref())
        };
        let first = http.retry().run(|| match get(etag.map(|etag| ("if-none-match", etag.into())))? {
            unchanged if unchanged.status() == 304 && etag.is_some() => Ok(None),
            response => response.success().map(Some),
        })?;
        let Some(first) = first else { return Ok(None) };

        let (etag, modified, is_gzip) = version(&first);
        let size = first.header("content-length").and_then(|text| text.parse().ok());
        let resume = |range: Option<String>| {
            let response = get(range.map(|range| ("range", range)))?.success()?;
            // Two halves of different files must never be joined.
            let recognisable = etag.is_some() || modified.is_some() || checksum.is_some();
            if recognisable && version(&response) == (etag.clone(), modified, is_gzip) {
                return Ok(response);
            }
            Err(response.bad("the download broke off, and the file may have changed since"))
        };
        let mut body: Box<dyn Read> = Box::new(ResumingBody::new(first, size, http.retry(), resume));
        // Object stores send this encoding whatever was asked. BuildKit undoes it, and no other.
        if is_gzip && size != Some(0) {
            body = Box::new(MultiGzDecoder::new(body));
        }
        let unreadable = |error: io::Error| {
            error.downcast().unwrap_or_else(|error| Error::BadAnswer {
                url: url.to_string(),
                problem: format!("its Content-Encoding is gzip, but: {error}"),
            })
        };
        let (mut hasher, mut buffer) = (Hasher::new(), vec![0; 128 << 10]);
        while let count @ 1.. = body.read(&mut buffer).map_err(unreadable)? {
            hasher.update(&buffer[..count]);
            wide_hasher.iter_mut().for_each(|(_, wide)| wide.update(&buffer[..count]));
            sink.write_all(&buffer[..count]).map_err(|cause| Error::Sink { url: url.to_string(), cause })?;
        }
        let digest = hasher.finish();
        let actual = match wide_hasher {
            Some((name, wide)) => format!("{name}{}", hex::encode(wide.finish())),
            None => digest.to_string(),
        };
        if let Some(expected) = checksum.filter(|expected| !expected.eq_ignore_ascii_case(&actual)) {
            return Err(Error::Mismatch { what: url.to_string(), expected: quote_foreign(expected), actual });
        }
        Ok(Some(Download { digest, size: hasher.size(), etag: etag.clone(), modified }))
    }

    /// Sends `text` to `url` with PUT, as a pre-signed address of an object store takes it.
    pub fn upload_text(&self, url: &str, text: &str) -> Result<()> {
        let (http, url, authorization) = self.reach(url)?;
        let request = Request::put(url, Body::Bytes(text.as_bytes())).header("content-type", "text/plain");
        http.retry().run(|| http.send(&request, authorization.as_deref())?.success()).map(Response::discard)
    }

    /// Also gives the `Authorization` for the URL's own login.
    fn reach(&self, url: &str) -> Result<(Http, Url, Option<String>)> {
        let (address, url) = (registry_name(&redact_url(url)), Url::parse(url)?);
        let trust = Trust::from_certs_dirs(&self.settings.certs_dirs, &address)?;
        let authorization = url.userinfo().map(|(user, password)| basic_authorization(&user, &password));
        Ok((Http::new(self.settings.clone(), trust, true), url, authorization))
    }
}

/// A second hasher, for a checksum that is not SHA-256.
fn wide_hasher(checksum: &str) -> Option<(&'static str, Context)> {
    let algorithms = [("sha384:", &SHA384), ("sha512:", &SHA512)];
    let (name, algorithm) = algorithms.into_iter().find(|(name, _)| checksum.starts_with(name))?;
    Some((name, Context::new(algorithm)))
}

/// The ETag, the time of change, and whether the body is gzip-encoded.
fn version(response: &Response) -> (Option<String>, Option<SystemTime>, bool) {
    let is_gzip = response.header("content-encoding").is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
    (response.header("etag").map(str::to_owned), response.date("last-modified"), is_gzip)
}
