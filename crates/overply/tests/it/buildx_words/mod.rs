//! The command lines that were written for `docker buildx`, and what CI actions pass by default.

pub mod actions_service;
mod aliases;
mod github_cache;
mod imagetools;
mod inline_cache;
mod limits;
mod outputs;
mod provenance;

use std::process::Command;

use overply_testkit::{Need, Registry, require};
use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox, can_build};

fn sandbox() -> Sandbox {
    Sandbox::new().with_env("OVERPLY_POOL", "off")
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A registry that is read with curl.
struct Hub(Registry);

impl Hub {
    fn start() -> Option<Self> {
        (can_build() && require(&[Need::Registry, Need::Program("curl")])).then(|| Self(Registry::start()))
    }

    /// Puts the registry's address for each `$R`.
    fn fill(&self, text: &str) -> String {
        text.replace("$R", self.0.address())
    }

    fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        let accept = format!("Accept: {}", overply_image::media_type::DOCUMENTS.join(","));
        let url = format!("http://{}/v2/{path}", self.0.address());
        let answer =
            Command::new("curl").args(["-fsS", "--noproxy", "*", "-H", &accept, &url]).output().unwrap();
        answer.status.success().then_some(answer.stdout)
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        serde_json::from_slice(&self.bytes(path).expect(path)).unwrap()
    }

    /// The manifest or the blob that `descriptor` points to.
    #[track_caller]
    fn follow(&self, repository: &str, descriptor: &Value) -> Value {
        let is_manifest = descriptor["mediaType"].as_str().unwrap().contains("manifest");
        let kind = if is_manifest { "manifests" } else { "blobs" };
        self.json(&format!("{repository}/{kind}/{}", descriptor["digest"].as_str().unwrap()))
    }

    fn digest(&self, path: &str) -> String {
        overply_image::Digest::of(&self.bytes(path).expect(path)).to_string()
    }

    fn build(&self, sandbox: &Sandbox, dockerfile: &str, flags: &str) -> Outcome {
        sandbox.build(&self.fill(dockerfile), &words(&self.fill(flags)))
    }

    fn run(&self, sandbox: &Sandbox, line: &str) -> Outcome {
        sandbox.run(&words(&self.fill(line)))
    }
}

/// Each RUN leaves a random mark, so equal marks prove that it did not run again.
const MARKED: &str = "FROM base AS tools
RUN head -c 16 /dev/urandom | md5sum >/tool
FROM base
RUN head -c 16 /dev/urandom | md5sum >/first
COPY --from=tools /tool /
COPY source /
RUN head -c 16 /dev/urandom | md5sum >/last
";

/// Builds [`MARKED`] in `sandbox`, and gives its marks.
#[track_caller]
fn marks(sandbox: &Sandbox, source: &str, flags: &str) -> ([String; 3], Outcome) {
    sandbox.write("source", source);
    let outcome = sandbox.build(MARKED, &words(&format!("{flags} -o type=local,dest=../out"))).succeeds();
    (["tool", "first", "last"].map(|name| sandbox.shell(&format!("cat ../out/{name}"))), outcome)
}
