//! A stand-in for GitHub's cache service and the blob storage behind it.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use overply_testkit::{HttpReply, HttpRequest, HttpServer};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

pub const MAIN: &str = "refs/heads/main";

pub struct ActionsService {
    pub server: HttpServer,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub entries: Vec<Entry>,
    /// How many calls are still to be answered with 429.
    pub throttled: usize,
    /// Whether the next download of a layer breaks off.
    pub breaks_download: bool,
    /// The entry of each download URL. It expires after one use.
    signed: Vec<Option<usize>>,
}

#[derive(Default)]
pub struct Entry {
    git_ref: String,
    pub key: String,
    version: String,
    blocks: HashMap<String, Vec<u8>>,
    pub content: Vec<u8>,
    pub is_final: bool,
}

impl ActionsService {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { server: HttpServer::start(move |request| shared.lock().answer(request)), state }
    }

    /// A fresh machine, whose job writes to `git_ref` and also reads the default branch.
    pub fn runner(&self, git_ref: &str) -> Sandbox {
        self.variables(git_ref)
            .iter()
            .fold(super::sandbox(), |sandbox, (name, value)| sandbox.with_env(name, value))
    }

    /// What GitHub tells an action.
    pub fn variables(&self, git_ref: &str) -> [(&'static str, String); 3] {
        let mut access = vec![json!({"Scope": git_ref, "Permission": 3})];
        if git_ref != MAIN {
            access.insert(0, json!({"Scope": MAIN, "Permission": 1}));
        }
        let claims = URL_SAFE_NO_PAD.encode(json!({"ac": json!(access).to_string()}).to_string());
        [
            ("ACTIONS_RUNTIME_TOKEN", format!("e30.{claims}.c2lnbmF0dXJl")),
            ("ACTIONS_RESULTS_URL", self.server.url("/")),
            ("ACTIONS_CACHE_SERVICE_V2", "true".into()),
        ]
    }
}

impl State {
    fn answer(&mut self, request: &HttpRequest) -> HttpReply {
        match request.path().strip_prefix("/twirp/github.actions.results.api.v1.CacheService/") {
            Some(_) if self.throttled > 0 => {
                self.throttled -= 1;
                HttpReply::new(429, "").header("Retry-After", "0")
            }
            Some(method) => match readable_refs(request) {
                Some(refs) => self.call(method, request, &refs),
                None => HttpReply::new(401, r#"{"code":"unauthenticated","msg":"bad token"}"#),
            },
            None if request.header("authorization").is_some() || parameter(request, "sig") != Some("s") => {
                HttpReply::new(403, "")
            }
            None if request.method == "PUT" => self.upload(request),
            None => self.download(request),
        }
    }

    fn call(&mut self, method: &str, request: &HttpRequest, refs: &[String]) -> HttpReply {
        let message: Value = serde_json::from_slice(&request.body).unwrap();
        let [key, version] = ["key", "version"].map(|name| message[name].as_str().unwrap().to_owned());
        assert!(version.len() == 64 && key.len() <= 512 && !key.contains(','));
        let url = |number: usize| format!("http://{}/{number}?sig=s", request.header("host").unwrap());
        let own = self
            .entries
            .iter()
            .position(|it| (&it.git_ref, &it.key, &it.version) == (&refs[0], &key, &version));
        let answer = match (method, own) {
            ("CreateCacheEntry", Some(_)) => return HttpReply::new(409, r#"{"code":"already_exists"}"#),
            ("CreateCacheEntry", None) => {
                self.entries.push(Entry { git_ref: refs[0].clone(), key, version, ..Entry::default() });
                json!({"ok": true, "signed_upload_url": url(self.entries.len() - 1)})
            }
            ("FinalizeCacheEntryUpload", Some(own)) => {
                let entry = &mut self.entries[own];
                entry.is_final = message["size_bytes"] == entry.content.len();
                json!({"ok": entry.is_final, "entry_id": own.to_string()})
            }
            ("GetCacheEntryDownloadURL", _) => {
                let prefix = message["restore_keys"][0].as_str().unwrap();
                let matches = |it: &Entry| it.is_final && it.version == version && it.key.starts_with(prefix);
                let newest = |git_ref: &String| {
                    self.entries.iter().rposition(|it| it.git_ref == *git_ref && matches(it))
                };
                let Some(found) = refs.iter().find_map(newest) else {
                    return HttpReply::new(200, r#"{"ok":false}"#);
                };
                self.signed.push(Some(found));
                json!({"ok": true, "signed_download_url": url(self.signed.len() - 1), "matched_key": self.entries[found].key})
            }
            _ => return HttpReply::new(404, ""),
        };
        HttpReply::new(200, answer.to_string())
    }

    fn upload(&mut self, request: &HttpRequest) -> HttpReply {
        let entry = &mut self.entries[request.path()[1..].parse::<usize>().unwrap()];
        match (parameter(request, "comp"), parameter(request, "blockid")) {
            (None, None) if request.header("x-ms-blob-type") == Some("BlockBlob") => {
                entry.content = request.body.clone()
            }
            (Some("block"), Some(id)) => drop(entry.blocks.insert(id.into(), request.body.clone())),
            (Some("blocklist"), None) => {
                let ids = str::from_utf8(&request.body).unwrap().split("<Latest>").skip(1);
                let blocks: Vec<&[u8]> =
                    ids.map(|id| &entry.blocks[id.split('<').next().unwrap()][..]).collect();
                entry.content = blocks.concat();
            }
            _ => return HttpReply::new(400, ""),
        }
        HttpReply::new(201, "")
    }

    fn download(&mut self, request: &HttpRequest) -> HttpReply {
        let Some(entry) = self.signed[request.path()[1..].parse::<usize>().unwrap()].take() else {
            return HttpReply::new(403, "");
        };
        let content = &self.entries[entry].content;
        if let Some(range) = request.header("range") {
            let start: usize = range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap();
            let range = format!("bytes {start}-{}/{}", content.len() - 1, content.len());
            return HttpReply::new(206, &content[start..]).header("Content-Range", &range);
        }
        let reply = HttpReply::new(200, content.clone());
        if !content.starts_with(b"{") && std::mem::take(&mut self.breaks_download) {
            reply.cut_after(20)
        } else {
            reply
        }
    }
}

/// The one that it may write to comes first.
fn readable_refs(request: &HttpRequest) -> Option<Vec<String>> {
    let claims = request.header("authorization")?.strip_prefix("Bearer ")?.split('.').nth(1)?;
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    let access: Vec<Value> = serde_json::from_str(claims["ac"].as_str()?).ok()?;
    access.iter().rev().map(|access| Some(access["Scope"].as_str()?.to_owned())).collect()
}

fn parameter<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}
