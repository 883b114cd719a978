//! Dockerfiles in, plans out.
#![allow(clippy::unwrap_used, clippy::panic)]

mod checks;
mod copy;
mod run;
mod settings;
mod stages;

use overply_dockerfile::parse;
use overply_image::{ImageConfig, Platform, Reference};
use overply_plan::{Op, Options, Plan, PlanError, ResolveError, Resolved, Resolver, SourceId, plan};

/// Has the images `base`, `triggers` and `variant:VARIANT`, and any contexts that a test adds.
#[derive(Default)]
struct World {
    contexts: Vec<&'static str>,
    asked: Vec<String>,
}

const CONTEXT: SourceId = SourceId(99);

impl Resolver for World {
    fn context(&mut self, name: &str, _: &Platform) -> Result<Option<Resolved>, ResolveError> {
        Ok(self.contexts.contains(&name).then_some(Resolved { id: CONTEXT, config: None }))
    }

    fn image(&mut self, reference: &Reference, platform: &Platform) -> Result<Resolved, ResolveError> {
        let mut image = ImageConfig::new(platform);
        image.config.env = vec!["PATH=/bin".to_owned()];
        image.config.cmd = vec!["/bin/sh".to_owned()];
        match reference.familiar_name().as_str() {
            "base" => {}
            "variant" => image.variant = reference.tag().map(str::to_owned),
            "triggers" => image.config.on_build = vec!["COPY --from=tools /a /b".into(), "ARG LATE".into()],
            _ => return Err("not found".into()),
        }
        self.asked.push(format!("{} {platform}", reference.familiar_name()));
        Ok(Resolved { id: SourceId(self.asked.len() - 1), config: Some(image) })
    }
}

fn options(build_args: &[(&str, &str)]) -> Options {
    let mut options = Options::new(Platform::new("linux", "amd64", None));
    options.build_args =
        build_args.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    options
}

fn try_plan(source: &str, options: &Options, world: &mut World) -> Result<Plan, PlanError> {
    plan(&parse(source)?, options, world)
}

fn planned(source: &str, build_args: &[(&str, &str)]) -> Plan {
    try_plan(source, &options(build_args), &mut World::default()).unwrap()
}

/// The last step of `FROM base` followed by `body`.
fn last_op(body: &str) -> Op {
    planned(&format!("FROM base\n{body}"), &[]).stages.pop().unwrap().steps.pop().unwrap().op
}

/// Asserts that `FROM base` followed by `body` is refused with `message`, at the text `marked`.
#[track_caller]
fn assert_refused(body: &str, marked: &str, message: &str) {
    let source = format!("FROM base\n{body}");
    let error = try_plan(&source, &options(&[]), &mut World::default()).unwrap_err();
    assert!(error.to_string().contains(message), "{error}");
    assert_eq!(&source[error.span().unwrap().range()], marked);
}
