//! `overply build`.

mod cache;
mod contexts;
mod copy;
mod credentials;
mod docker_settings;
mod errors;
mod layers;
mod mounts;
mod outputs;
mod remote;
mod reuse;
mod reuse_at_random;
mod sizes;
mod stages;
mod terminal;

use std::path::PathBuf;

use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};

/// What `--progress rawjson` reported.
struct Events(Vec<Value>);

impl Events {
    #[track_caller]
    fn of(outcome: &Outcome) -> Self {
        Self(outcome.stderr.lines().map(|line| serde_json::from_str(line).expect(line)).collect())
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["event"] == name)
    }

    /// The instructions that were not cached.
    fn ran(&self) -> Vec<&str> {
        let ran = self.named("step_finished").filter(|event| event["cached"] == false);
        ran.map(|event| event["text"].as_str().unwrap()).collect()
    }

    fn misses(&self) -> Vec<&str> {
        self.named("cache_miss").map(|event| event["reason"].as_str().unwrap()).collect()
    }

    fn reuses(&self) -> Vec<&str> {
        self.named("step_reused").map(|event| event["reason"].as_str().unwrap()).collect()
    }

    fn printed(&self) -> Vec<&str> {
        self.named("output").map(|event| event["line"].as_str().unwrap()).collect()
    }

    fn image(&self) -> &Value {
        &self.named("build_finished").next().unwrap()["images"][0]
    }
}

impl Sandbox {
    #[track_caller]
    fn build_events(&self, dockerfile: &str, args: &[&str]) -> Events {
        Events::of(&self.build(dockerfile, &[args, &["--progress", "rawjson"]].concat()).succeeds())
    }

    /// Builds the image's files into a new directory.
    #[track_caller]
    fn build_files(&self, dockerfile: &str, args: &[&str]) -> Files {
        let directory = tempfile::tempdir_in(self.path("")).unwrap().keep();
        self.build(dockerfile, &[args, &["-o", directory.to_str().unwrap()]].concat()).succeeds();
        Files(directory)
    }
}

struct Files(PathBuf);

impl Files {
    #[track_caller]
    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.0.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Everything but directories, sorted.
    fn paths(&self) -> Vec<String> {
        let nodes = overply_testkit::Listing::of(&self.0).nodes.into_iter();
        let leaves = nodes.filter(|(_, node)| node.kind != overply_testkit::Kind::Directory);
        leaves.map(|(path, _)| path.to_str().unwrap().to_owned()).collect()
    }
}
