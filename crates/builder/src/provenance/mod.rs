//! SLSA provenance in BuildKit's layout. It names no secret's value, and no login or query of a URL.

mod dependencies;

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use overply_image::{Attestation, Image};
use overply_plan::{Mount, Op, Plan};
use overply_text::{mask_urls, redact_url, redact_urls};
use serde_json::{Value, json};

use self::dependencies::{package_url, remote};
use crate::services::Services;
use crate::sources::Sources;
use crate::state::Finished;
use crate::{BuildOptions, Output, Provenance, Result};

const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
/// Names the meaning of the fields, not the builder.
const BUILD_TYPE: &str = "https://github.com/moby/buildkit/blob/master/docs/attestations/slsa-definitions.md";

/// What is known of a build before its steps run.
pub(crate) struct Invocation<'a> {
    pub options: &'a BuildOptions,
    pub sources: &'a Sources<'a>,
    pub plans: &'a [Plan],
    pub dockerfile_name: &'a str,
    pub dockerfile_text: &'a str,
    pub started: Timestamp,
}

impl Invocation<'_> {
    /// One for each platform, or none if provenance was not asked for.
    pub fn predicates(&self, services: &Services, finished: &[Finished]) -> Result<Vec<Value>> {
        let Some(wanted) = &self.options.provenance else { return Ok(Vec::new()) };
        self.plans
            .iter()
            .zip(finished)
            .map(|(plan, one)| self.predicate(services, wanted, plan, one))
            .collect()
    }

    fn predicate(
        &self,
        services: &Services,
        wanted: &Provenance,
        plan: &Plan,
        finished: &Finished,
    ) -> Result<Value> {
        let mut source = remote(services, &self.options.context).unwrap_or_else(|| json!({}));
        // The directories above a Dockerfile on this machine are nobody else's business.
        let name = self.dockerfile_name;
        let name = if source["uri"].is_null() { name.rsplit('/').next().unwrap_or(name) } else { name };
        source["path"] = name.into();
        let mut details = json!({});
        if !wanted.vcs.is_empty() {
            details["vcs"] = wanted.vcs.iter().map(|(key, value)| (key, redact_url(value))).collect();
        }
        if wanted.is_detailed {
            let data = STANDARD.encode(mask_urls(self.dockerfile_text));
            details["source"] =
                json!({"infos": [{"filename": name, "language": "Dockerfile", "data": data}]});
        }
        Ok(json!({
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": {"configSource": source, "request": self.request(wanted, plan, finished)},
                "internalParameters": {"builderPlatform": self.options.plan.build_platform.to_string()},
                "resolvedDependencies": dependencies::of(services, self.options, self.sources, plan)?,
            },
            "runDetails": {
                "builder": {"id": redact_url(&wanted.builder_id), "version": {"overply": env!("CARGO_PKG_VERSION")}},
                "metadata": {
                    "startedOn": self.started.to_string(),
                    "finishedOn": Timestamp::now().to_string(),
                    "buildkit_metadata": details,
                    // Not every option is listed, nor what a RUN downloads.
                    "buildkit_completeness": {"request": false, "resolvedDependencies": false},
                    "buildkit_reproducible": wanted.is_reproducible,
                },
            },
        }))
    }

    fn request(&self, wanted: &Provenance, plan: &Plan, finished: &Finished) -> Value {
        let options = &self.options.plan;
        let mut arguments =
            BTreeMap::from_iter(options.target.clone().map(|target| ("target".to_owned(), target)));
        if !wanted.is_detailed {
            return json!({"frontend": "dockerfile.v0", "args": arguments});
        }
        // An argument may be a token that only an earlier stage saw. One in the image's history is public anyway.
        let history: String = finished.target.history.iter().map(|(text, _)| format!("{text} ")).collect();
        for (name, value) in &options.build_args {
            let value = if history.contains(&format!(" {name}={value} ")) { value } else { "***" };
            arguments.insert(format!("build-arg:{name}"), redact_urls(value));
        }
        arguments
            .extend(options.labels.iter().map(|(name, value)| (format!("label:{name}"), redact_urls(value))));
        let (mut secrets, mut agents) = (BTreeSet::new(), BTreeSet::new());
        for step in plan.stages.iter().flat_map(|stage| &stage.steps) {
            let Op::Run(run) = &step.op else { continue };
            for mount in &run.mounts {
                match mount {
                    Mount::Secret(secret) => secrets.insert((&secret.id, secret.required)),
                    Mount::Ssh(agent) => agents.insert((&agent.id, agent.required)),
                    _ => continue,
                };
            }
        }
        let [secrets, agents] = [secrets, agents].map(|all| {
            Value::from_iter(all.into_iter().map(|(id, required)| json!({"id": id, "optional": !required})))
        });
        json!({"frontend": "dockerfile.v0", "args": arguments, "secrets": secrets, "ssh": agents})
    }
}

/// The statement that `image`, under the names of `output`, was built as `predicate` says.
pub(crate) fn attest(image: &Image, predicate: &Value, output: &Output) -> Attestation {
    let name = |name: &overply_image::Reference| {
        let name = if output.by_digest { name.with_digest(image.digest()) } else { name.clone() };
        package_url(&name, &image.platform())
    };
    let mut names: Vec<String> = output.names.iter().map(name).collect();
    if names.is_empty() {
        // What in-toto calls a subject without a name.
        names.push("_".into());
    }
    Attestation::new(image, &names, PREDICATE_TYPE, predicate, output.attests_as_artifact)
}
