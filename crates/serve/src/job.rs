//! One Dockerfile's build, on a thread of its own.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use overply_builder::{BuildOptions, Built, Cancel};
use overply_plan::Violation;
use overply_store::Store;
use serde_json::{Value, json};
use tonic::Status;

use crate::Worker;
use crate::client::{Caller, Pause};
use crate::failure::{SourceFile, failed, refused};
use crate::options::{self, Frontend, Supplies};
use crate::outputs::Deliveries;
use crate::progress::Progress;
use crate::wire::Strings;
use crate::wire::control::SolveRequest;

pub struct Job {
    pub worker: Arc<Worker>,
    pub request: Arc<SolveRequest>,
    pub frontend: Frontend,
    pub supplies: Supplies,
    pub progress: Arc<Progress>,
    pub cancel: Cancel,
    pub pause: Pause,
}

impl Job {
    /// Gives the build's metadata.
    pub fn run(self) -> Result<Strings, Status> {
        // What comes from the client or goes to it lies in this lease's directory.
        let store = self.worker.store.fork().map_err(failed)?;
        let metadata = self.build(&store);
        let closed = store.close().map_err(failed);
        metadata.and_then(|metadata| closed.map(|()| metadata))
    }

    fn build(self, store: &Store) -> Result<Strings, Status> {
        let Self { worker, request, frontend, supplies, progress, cancel, pause } = self;
        refuse_policies(&request, &frontend)?;
        let scratch = store.scratch().map_err(failed)?;
        let load = || options::read(&frontend, &supplies, &scratch, &progress);
        let options = progress.task("load the build definition", load)?;
        let caller = Arc::new(Caller::new(supplies.client.clone(), store.clone(), Some(pause)));
        let options = BuildOptions { caller: Some(caller), ..options };
        match frontend.options.get("requestid").map(|question| question.trim_start_matches("frontend.")) {
            None => {}
            Some("lint") => {
                let options = BuildOptions { check_only: true, cache_from: Vec::new(), ..options };
                let checked = worker.session.build(&options, cancel, progress.listener());
                return Ok(findings(&checked.map_err(|error| progress.fail(&error))?, &progress.source()));
            }
            Some(other) => return Err(refused(format!("--call={other} is not supported"))),
        }
        let mut deliveries = Deliveries::new(&supplies.client, &scratch, &progress);
        let options = BuildOptions {
            outputs: deliveries.outputs(&request)?,
            cache_to: deliveries.caches(&request)?,
            reuse_steps: worker.reuse_steps,
            wants_descriptor: true,
            ..options
        };
        let built = worker.session.build(&options, cancel, progress.listener());
        let built = built.map_err(|error| deliveries.explain(progress.fail(&error)))?;
        progress.succeed();
        let mut metadata = metadata(&built);
        deliveries.finish(&mut metadata)?;
        Ok(metadata)
    }
}

/// For a remote context buildx offers its verdicts even where there is no policy. The gateway refuses those.
fn refuse_policies(request: &SolveRequest, frontend: &Frontend) -> Result<(), Status> {
    let is_remote = frontend.options.contains_key("context") || frontend.inputs.contains_key("context");
    let has_policy =
        request.source_policy.is_some() || !(request.source_policy_session.is_empty() || is_remote);
    if has_policy || request.proxy_network {
        return Err(refused("source policies are not supported; --policy disabled=true builds without them"));
    }
    Ok(())
}

/// The answer to `--check`. buildx prints the JSON, and `buildctl` the text.
fn findings(checked: &Built, source: &SourceFile) -> Strings {
    let (mut warnings, mut text) = (Vec::new(), String::new());
    for Violation { span, rule, message } in &checked.violations {
        warnings.push(json!({ "ruleName": rule, "detail": message, "location": { "ranges": source.ranges_json(*span) } }));
        text += &format!("{}:{}: {rule}: {message}\n", source.name, span.position(&source.text).0);
    }
    let answer = [
        ("result.statuscode", u8::from(!warnings.is_empty()).to_string()),
        ("result.json", json!({ "warnings": warnings, "sources": [source.json()] }).to_string()),
        ("result.txt", text),
        ("version", "1.0.0".to_owned()),
    ];
    answer.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn metadata(built: &Built) -> Strings {
    let Value::Object(fields) = built.metadata() else { return Strings::new() };
    let text = |value| match value {
        Value::String(text) => text,
        other => BASE64_STANDARD.encode(other.to_string()),
    };
    fields.into_iter().map(|(key, value)| (key, text(value))).collect()
}
