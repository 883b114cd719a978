//! Build arguments outside any stage, and the directives that act on the whole build.

use std::collections::{BTreeMap, BTreeSet};

use overply_dockerfile::{Command, Dockerfile, Error, Instruction, Variables, did_you_mean};

use crate::environment::Environment;
use crate::scope::Expansion;
use crate::{Options, PlanError, Resolver, Warning};

const PROXIES: [&str; 5] = ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"];
const EPOCH: &str = "SOURCE_DATE_EPOCH";
const SYNTAX: &str = "BUILDKIT_SYNTAX";
pub(crate) const CHECK: &str = "BUILDKIT_DOCKERFILE_CHECK";
pub(crate) const HOSTNAME: &str = "BUILDKIT_SANDBOX_HOSTNAME";
pub(crate) const CACHE_NAMESPACE: &str = "BUILDKIT_CACHE_MOUNT_NS";

/// The predefined arguments, and those declared before the first FROM.
pub(crate) fn globals(
    dockerfile: &Dockerfile,
    options: &Options,
    expansion: &Expansion,
) -> Result<Environment, Error> {
    let mut globals = Environment::default();
    let mut predefine = |name: &str, value: &str| {
        globals.set(name, options.build_args.get(name).map_or(value, String::as_str));
    };
    for (prefix, platform) in [("BUILD", &options.build_platform), ("TARGET", options.platform())] {
        predefine(&format!("{prefix}PLATFORM"), &platform.to_string());
        predefine(&format!("{prefix}OS"), &platform.os);
        predefine(&format!("{prefix}OSVERSION"), "");
        predefine(&format!("{prefix}ARCH"), &platform.architecture);
        predefine(&format!("{prefix}VARIANT"), platform.variant.as_deref().unwrap_or_default());
    }
    let last_name = dockerfile.stages.last().and_then(|stage| stage.name.as_ref());
    let target = options.target.as_ref().filter(|name| !name.is_empty()).or(last_name.map(|name| &name.text));
    predefine("TARGETSTAGE", target.map_or("default", String::as_str));

    for instruction in &dockerfile.global_args {
        let Command::Arg(args) = &instruction.command else { continue };
        for arg in args {
            match (options.build_args.get(&arg.name.text), &arg.default) {
                (Some(value), _) => globals.set(&arg.name.text, value),
                (None, Some(default)) => {
                    let value = expansion.scope(&globals).word(default)?;
                    globals.set(&arg.name.text, &value);
                }
                (None, None) => {}
            }
        }
    }
    Ok(globals)
}

/// A proxy argument given in any case reaches RUN in both.
pub(crate) fn proxies(build_args: &BTreeMap<String, String>) -> Environment {
    let mut proxies = Environment::default();
    for (name, value) in build_args.iter().filter(|(name, value)| is_proxy(name) && !value.is_empty()) {
        proxies.set(&name.to_ascii_uppercase(), value);
        proxies.set(&name.to_ascii_lowercase(), value);
    }
    proxies
}

fn is_proxy(name: &str) -> bool {
    PROXIES.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
}

/// Turns `SOURCE_DATE_EPOCH=context` into the context's time, or into nothing if it has none.
pub(crate) fn with_context_time(
    options: &Options,
    globals: &mut Environment,
    resolver: &mut dyn Resolver,
) -> Result<Options, PlanError> {
    let mut options = options.clone();
    if given_epoch(&options, globals) == Some("context") {
        let failure = |error| PlanError::Options {
            message: format!("cannot find the time of the context: {error}"),
            hint: None,
        };
        let time =
            resolver.context_time().map_err(failure)?.map(|seconds| seconds.to_string()).unwrap_or_default();
        if globals.value(EPOCH).is_some() {
            globals.set(EPOCH, &time);
        }
        options.build_args.entry(EPOCH.into()).and_modify(|given| *given = time);
    }
    Ok(options)
}

fn given_epoch<'a>(options: &'a Options, globals: &'a Environment) -> Option<&'a str> {
    options.build_args.get(EPOCH).map(String::as_str).or(globals.value(EPOCH)).filter(|text| !text.is_empty())
}

pub(crate) fn epoch(options: &Options, globals: &Environment) -> Result<Option<i64>, PlanError> {
    const END_OF_YEAR_9999: i64 = 253_402_207_200;
    let Some(text) = given_epoch(options, globals) else { return Ok(None) };
    match text.trim().parse() {
        Ok(seconds @ 0..=END_OF_YEAR_9999) => Ok(Some(seconds)),
        _ => Err(PlanError::Options {
            message: format!("{EPOCH} must be a number of seconds since 1970 or `context`, not `{text}`"),
            hint: Some("the last commit's time is `git log -1 --format=%ct`".to_owned()),
        }),
    }
}

/// Refuses a Dockerfile that is written for another frontend.
pub(crate) fn check_frontend(dockerfile: &Dockerfile, options: &Options) -> Result<(), PlanError> {
    let hint = "only the standard Dockerfile syntax, docker/dockerfile, is understood";
    let refusal = |frontend: &str| {
        let image = frontend.split([' ', '\t', '@']).next().unwrap_or_default();
        let mut components = image.rsplit('/');
        let name = components.next().and_then(|last| last.split(':').next());
        let is_standard =
            matches!(name, Some("dockerfile" | "dockerfile-upstream")) && components.next() == Some("docker");
        (!is_standard && frontend != "dockerfile.v0")
            .then(|| format!("the frontend `{frontend}` is not supported"))
    };
    match (options.build_args.get(SYNTAX).filter(|text| !text.is_empty()), &dockerfile.syntax) {
        (Some(frontend), _) => refusal(frontend)
            .map_or(Ok(()), |message| Err(PlanError::Options { message, hint: Some(hint.to_owned()) })),
        (None, Some(word)) => refusal(&word.text)
            .map_or(Ok(()), |message| Err(Error::new(word.span, message).with_hint(hint).into())),
        (None, None) => Ok(()),
    }
}

/// `from_triggers` holds the names that ONBUILD triggers of base images declared.
pub(crate) fn warnings(
    dockerfile: &Dockerfile,
    options: &Options,
    globals: &Environment,
    from_triggers: &BTreeSet<String>,
) -> Vec<Warning> {
    let instructions = dockerfile.stages.iter().flat_map(|stage| &stage.instructions);
    let mut declared: BTreeSet<&str> =
        instructions.chain(&dockerfile.global_args).flat_map(declared_by).collect();
    declared.extend(from_triggers.iter().map(String::as_str));
    declared.extend(globals.pairs().map(|(name, _)| name).chain([
        EPOCH,
        SYNTAX,
        CHECK,
        HOSTNAME,
        CACHE_NAMESPACE,
        "BUILDKIT_CONTEXT_KEEP_GIT_DIR",
        "BUILDKIT_INLINE_CACHE",
        "BUILDKIT_MULTI_PLATFORM",
    ]));
    let unused =
        options.build_args.keys().filter(|name| !declared.contains(name.as_str()) && !is_proxy(name));
    unused
        .map(|name| {
            let close = did_you_mean(name, declared.iter().copied());
            let hint = close.map(|close| format!("; did you mean `{close}`?")).unwrap_or_default();
            Warning { span: None, message: format!("no ARG declares the build argument `{name}`{hint}") }
        })
        .collect()
}

pub(crate) fn declared_by(instruction: &Instruction) -> impl Iterator<Item = &str> {
    let args = if let Command::Arg(args) = &instruction.command { args.as_slice() } else { &[] };
    args.iter().map(|arg| arg.name.text.as_str())
}
