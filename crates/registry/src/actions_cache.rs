//! GitHub Actions' cache service, version 2: entries that are written once, and found by the start of a key.

use std::io::{self, Read};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use overply_image::{BlobReader, BlobSource, Descriptor, Digest, VerifyingReader, limits};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::Client;
use crate::error::{Error, Result, quote_foreign};
use crate::http::{Body, Http, Request, Response, ResumingBody, Trust};
use crate::progress::{Progress, TransferState};
use crate::settings::registry_name;
use crate::url::Url;

const SERVICE: &str = "twirp/github.actions.results.api.v1.CacheService";
/// Its hash is the `version` that keeps our entries apart from those of other tools.
const FORMAT: &[u8] = b"overply cache 1";
const MAX_ANSWER_BYTES: u64 = 64 << 10;
/// An entry is sent in blocks of this size, each held in memory so that it can be sent again.
const BLOCK_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct ActionsCache {
    http: Arc<Http>,
    url: Url,
    token: String,
    progress: Progress,
}

/// A git ref whose entries the token may read.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Access {
    scope: String,
    /// 1 is to read, and 2 to write.
    permission: u8,
}

impl Client {
    pub fn actions_cache(&self, url: &str, token: &str) -> Result<ActionsCache> {
        let trust = Trust::from_certs_dirs(&self.settings.certs_dirs, &registry_name(url))?;
        let http = Http::new(self.settings.clone(), trust, false).into();
        Ok(ActionsCache { http, url: Url::parse(url)?, token: token.into(), progress: self.progress.clone() })
    }
}

impl ActionsCache {
    /// The git refs whose entries this run sees. The first is the one that it writes to.
    pub fn refs(&self) -> Vec<String> {
        let claimed = || {
            let claims = URL_SAFE_NO_PAD.decode(self.token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
            let claims: Value = serde_json::from_slice(&claims).ok()?;
            serde_json::from_str::<Vec<Access>>(claims["ac"].as_str()?).ok().filter(|refs| !refs.is_empty())
        };
        let mut refs = claimed().unwrap_or_else(|| vec![Access::default()]);
        refs.sort_by_key(|access| access.permission & 2 == 0);
        refs.into_iter().map(|access| access.scope).collect()
    }

    /// The newest entry whose key starts with `prefix`, which must be as small as a manifest.
    pub fn read(&self, prefix: &str) -> Result<Option<Vec<u8>>> {
        self.http.retry().run(|| {
            let Some(url) = self.find(prefix)? else { return Ok(None) };
            self.http.send(&Request::get(url), None)?.success()?.bytes(limits::MANIFEST_BYTES).map(Some)
        })
    }

    /// Gives false, and leaves `content` unread, if the key is taken.
    pub fn write(&self, key: &str, content: impl Read) -> Result<bool> {
        let reserved = match self.http.retry().run(|| self.change("CreateCacheEntry", json!({"key": key}))) {
            Err(Error::Status { status: 409, .. }) => return Ok(false),
            reserved => reserved?,
        };
        let size =
            self.upload(&self.signed_url(&reserved, ["signed_upload_url", "signedUploadUrl"])?, content)?;
        let finalize = || self.change("FinalizeCacheEntryUpload", json!({"key": key, "size_bytes": size}));
        self.http.retry().run(finalize).map(|_| true)
    }

    /// Uploads `blob`, unless the service has it. It looks first, because far fewer uploads are allowed a minute.
    pub fn add_blob(&self, blob: &Descriptor, source: &dyn BlobSource) -> Result<()> {
        let (key, mut state) = (blob_key(blob), TransferState::Exists);
        if self.http.retry().run(|| self.find(&key))?.is_none() {
            // Wrong bytes under a digest could never be replaced.
            let content =
                VerifyingReader::new(source.open(blob).map_err(Error::Source)?, blob.digest, Some(blob.size));
            if self.write(&key, self.progress.meter(blob, content, None))? {
                state = TransferState::Uploaded;
            }
        }
        self.progress.report(blob, state);
        Ok(())
    }

    /// Writes an Azure block blob, and gives its size. The URL is signed, so the token stays here.
    fn upload(&self, url: &Url, mut content: impl Read) -> Result<usize> {
        let put = |request: Request| {
            self.http.retry().run(|| self.http.send(&request, None)?.success().map(Response::discard))
        };
        let (mut size, mut list, mut block) = (0, String::new(), Vec::new());
        loop {
            block.clear();
            let count =
                content.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block).map_err(Error::Source)?;
            if size == 0 && count < BLOCK_BYTES {
                put(Request::put(url.clone(), Body::Bytes(&block)).header("x-ms-blob-type", "BlockBlob"))?;
                return Ok(count);
            }
            if count == 0 {
                break;
            }
            let id = STANDARD.encode(format!("{size:018}"));
            let place = url.clone().with_parameter("comp", "block").with_parameter("blockid", &id);
            put(Request::put(place, Body::Bytes(&block)))?;
            list += &format!("<Latest>{id}</Latest>");
            size += count;
        }
        let list = format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{list}</BlockList>"#);
        put(Request::put(url.clone().with_parameter("comp", "blocklist"), Body::Bytes(list.as_bytes())))?;
        Ok(size)
    }

    fn find(&self, prefix: &str) -> Result<Option<Url>> {
        let found =
            self.call("GetCacheEntryDownloadURL", json!({"key": prefix, "restore_keys": [prefix]}))?;
        (found["ok"] == true)
            .then(|| self.signed_url(&found, ["signed_download_url", "signedDownloadUrl"]))
            .transpose()
    }

    /// A call that must not be declined.
    fn change(&self, method: &str, message: Value) -> Result<Value> {
        let answer = self.call(method, message)?;
        if answer["ok"] == true {
            return Ok(answer);
        }
        let reason = quote_foreign(answer["message"].as_str().unwrap_or("it gives no reason"));
        Err(self.bad(format!("it declines {method}: {reason}")))
    }

    fn call(&self, method: &str, mut message: Value) -> Result<Value> {
        message["version"] = Digest::of(FORMAT).hex().into();
        let url = self.url.at(&format!("{}/{SERVICE}/{method}", self.url.path().trim_end_matches('/')));
        let body = message.to_string();
        let request =
            Request::post(url, Body::Bytes(body.as_bytes())).header("content-type", "application/json");
        self.http.send(&request, Some(&format!("Bearer {}", self.token)))?.success()?.json(MAX_ANSWER_BYTES)
    }

    /// Protobuf's JSON allows two names for a field.
    fn signed_url(&self, answer: &Value, names: [&str; 2]) -> Result<Url> {
        let url = names.iter().find_map(|name| answer[name].as_str());
        Url::parse(url.ok_or_else(|| self.bad(format!("it has no {}", names[0])))?)
    }

    fn bad(&self, problem: String) -> Error {
        Error::BadAnswer { url: self.url.to_string(), problem }
    }

    /// Asks for a URL each time, because they expire.
    fn download(&self, blob: &Descriptor, range: Option<String>) -> Result<Response> {
        let url = self
            .find(&blob_key(blob))?
            .ok_or_else(|| self.bad(format!("it no longer has {}", blob.digest)))?;
        self.http
            .send(&Request::get(url).optional_header(range.map(|range| ("range", range))), None)?
            .success()
    }
}

impl BlobSource for ActionsCache {
    fn open(&self, blob: &Descriptor) -> io::Result<BlobReader> {
        let first = self.http.retry().run(|| self.download(blob, None)).map_err(io::Error::other)?;
        let (cache, wanted) = (self.clone(), blob.clone());
        let body = ResumingBody::new(first, Some(blob.size), self.http.retry(), move |range| {
            cache.download(&wanted, range)
        });
        Ok(Box::new(self.progress.meter(blob, body, Some(TransferState::Downloaded))))
    }
}

fn blob_key(blob: &Descriptor) -> String {
    format!("overply-blob-{}", blob.digest)
}
