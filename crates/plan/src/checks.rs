//! Docker's build checks, which `# check=error=true` makes fatal.

use std::collections::BTreeSet;

use overply_dockerfile::{
    self as syntax, Command, CommandLine, Dockerfile, Error, Instruction, Keyword, Span, Word,
};

use crate::args::CHECK;
use crate::{Base, Options, Stage, Warning};

const LACKING: [&str; 5] = [
    "CopyIgnoredFile",
    "InvalidBaseImagePlatform",
    "InvalidDefaultArgInFrom",
    "UndefinedArgInFrom",
    "UndefinedVar",
];
const SECRET_WORDS: [&str; 10] =
    ["apikey", "auth", "credential", "credentials", "key", "password", "pword", "passwd", "secret", "token"];
const HARMLESS_WORDS: [&str; 3] = ["public", "file", "version"];

#[derive(Default)]
struct Settings<'a> {
    is_fatal: bool,
    skipped: Vec<&'a str>,
    /// The directive that they come from.
    span: Option<Span>,
}

/// A rule's name, and what is wrong with one instruction.
type Found = (Span, &'static str, &'static str);

/// One of Docker's rules that an instruction breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub span: Span,
    pub rule: &'static str,
    pub message: &'static str,
}

/// `None` unless checks are fatal. Then it fails at the first violation, or else says which did not run.
pub(crate) fn run(
    dockerfile: &Dockerfile,
    options: &Options,
    planned: &[Stage],
) -> Result<Option<Warning>, Error> {
    let settings = Settings::of(dockerfile, options)?;
    if !settings.is_fatal || settings.skips("all") {
        return Ok(None);
    }
    let (violations, lacking) = check(dockerfile, options, planned)?;
    let Some(Violation { span, rule, message }) = violations.first() else { return Ok(lacking) };
    Err(Error::new(*span, format!("{rule}: {message}"))
        .with_hint(format!("`check=error=true` makes this fatal; `check=skip={rule};error=true` allows it")))
}

/// Every violation that is not skipped, in order, and a warning that names the rules which we lack.
pub fn check(
    dockerfile: &Dockerfile,
    options: &Options,
    planned: &[Stage],
) -> Result<(Vec<Violation>, Option<Warning>), Error> {
    let settings = Settings::of(dockerfile, options)?;
    let mut found = check_syntax(dockerfile);
    found.extend(check_stages(dockerfile, planned));
    found.sort();
    let ends: Vec<usize> = instructions(dockerfile).map(|instruction| instruction.full_span().end).collect();
    let is_excused = |span: Span, rule| {
        let previous_end =
            ends[..ends.partition_point(|&end| end <= span.start)].last().copied().unwrap_or(0);
        let comments = &dockerfile.comments
            [dockerfile.comments.partition_point(|comment| comment.span.start < previous_end)..];
        let above = comments.iter().take_while(|comment| comment.span.start < span.start);
        let directives = above.filter_map(|comment| comment.text[1..].trim_start().strip_prefix("check="));
        directives.filter_map(|text| Settings::parse(text.split(' ').next()?).ok()).any(|own| own.skips(rule))
    };
    found.retain(|&(span, rule, _)| !settings.skips(rule) && !is_excused(span, rule));
    let violations = found.into_iter().map(|(span, rule, message)| Violation { span, rule, message });
    let lacking: Vec<&str> = LACKING.into_iter().filter(|rule| !settings.skips(rule)).collect();
    let message = format!("Overply lacks these of Docker's build checks: {}", lacking.join(", "));
    Ok((violations.collect(), (!lacking.is_empty()).then_some(Warning { span: settings.span, message })))
}

impl<'a> Settings<'a> {
    /// The build argument wins over the directive.
    fn of(dockerfile: &'a Dockerfile, options: &'a Options) -> Result<Self, Error> {
        let (text, span) = match (options.build_args.get(CHECK), &dockerfile.check) {
            (Some(given), _) => (given, None),
            (None, Some(directive)) => (&directive.text, Some(directive.span)),
            (None, None) => return Ok(Self::default()),
        };
        let settings = Self::parse(text).map_err(|option| {
            Error::new(span.unwrap_or_default(), format!("`{option}` is not an option of `check`"))
                .with_hint("write it like `# check=skip=StageNameCasing,FromAsCasing;error=true`")
        })?;
        Ok(Self { span, ..settings })
    }

    /// Fails with the option that is wrong.
    fn parse(text: &'a str) -> Result<Self, &'a str> {
        let mut settings = Self::default();
        for option in text.split(';').map(str::trim).filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').ok_or(option)?;
            match (key.trim(), value.split_whitespace().next().unwrap_or_default().to_lowercase().as_str()) {
                ("skip", _) => settings.skipped.extend(value.split([',', ' '])),
                ("error", "1" | "t" | "true") => settings.is_fatal = true,
                ("error", "0" | "f" | "false") | ("experimental", _) => {}
                _ => return Err(option),
            }
        }
        Ok(settings)
    }

    fn skips(&self, rule: &str) -> bool {
        self.skipped.contains(&rule) || self.skipped.contains(&"all")
    }
}

fn instructions(dockerfile: &Dockerfile) -> impl Iterator<Item = &Instruction> {
    let in_stages =
        dockerfile.stages.iter().flat_map(|stage| [&stage.from].into_iter().chain(&stage.instructions));
    dockerfile.global_args.iter().chain(in_stages)
}

/// The rules for every stage, needed or not.
fn check_syntax(dockerfile: &Dockerfile) -> Vec<Found> {
    let is_lower = |text: &str| text == text.to_lowercase();
    let is_upper = |text: &str| text == text.to_uppercase();
    let words = |instruction| Instruction::text(instruction).split_whitespace();
    let keyword = |instruction| words(instruction).next().unwrap_or_default();
    let in_stages = || instructions(dockerfile).skip(dockerfile.global_args.len());
    let prefers_lower = in_stages().map(keyword).filter(|word| is_lower(word)).count()
        > in_stages().map(keyword).filter(|word| is_upper(word)).count();
    let (mut found, mut names) = (Vec::new(), BTreeSet::new());
    let mut check = |at: &Instruction, is_wrong: bool, rule, message| {
        found.extend(is_wrong.then_some((at.span, rule, message)))
    };
    for at in instructions(dockerfile) {
        check(
            at,
            at.has_empty_continuation(),
            "NoEmptyContinuation",
            "a continued instruction has an empty line",
        );
    }
    for at in in_stages() {
        let fits = if prefers_lower { is_lower(keyword(at)) } else { is_upper(keyword(at)) };
        check(at, !fits, "ConsistentInstructionCasing", "most instructions are written in another case");
        check(
            at,
            at.keyword == Keyword::Maintainer,
            "MaintainerDeprecated",
            "use a LABEL in place of MAINTAINER",
        );
    }
    for syntax::Stage { from, name, .. } in &dockerfile.stages {
        let name = name.as_ref().map(|name| name.text.as_str());
        if let Some(name) = name {
            let mut last = words(from).rev();
            let (written, joiner) = (last.next().unwrap_or_default(), last.next().unwrap_or_default());
            let differs = (is_lower(keyword(from)) && !is_lower(joiner))
                || (is_upper(keyword(from)) && !is_upper(joiner));
            check(from, differs, "FromAsCasing", "FROM and AS are written in different cases");
            check(from, !is_lower(written), "StageNameCasing", "a stage's name should be in lower case");
            check(from, !names.insert(name), "DuplicateStageName", "an earlier stage has this name");
            check(from, matches!(name, "context" | "scratch"), "ReservedStageName", "this name is reserved");
        }
        if let Some(platform) = from.flag("platform").map(|flag| flag.value.as_str()) {
            let is_default = matches!(platform, "$TARGETPLATFORM" | "${TARGETPLATFORM}");
            check(from, is_default, "RedundantTargetPlatform", "the target's platform is the default");
            let is_named =
                platform.split('/').take(2).any(|part| name.is_some_and(|name| name.contains(part)));
            check(
                from,
                !platform.contains('$') && !is_named,
                "FromPlatformFlagConstDisallowed",
                "the platform should not be a constant",
            );
        }
    }
    found
}

/// The rules for the stages that are built.
fn check_stages(dockerfile: &Dockerfile, planned: &[Stage]) -> Vec<Found> {
    let (mut found, mut has_workdir) = (Vec::new(), Vec::new());
    for stage in planned {
        let mut seen = Vec::new();
        if matches!(stage.base, Base::Stage(parent) if has_workdir[parent]) {
            seen.push(Keyword::Workdir);
        }
        let written = dockerfile.stages.binary_search_by_key(&stage.span, |written| written.from.span).ok();
        for at in written
            .filter(|_| !stage.steps.is_empty())
            .into_iter()
            .flat_map(|index| &dockerfile.stages[index].instructions)
        {
            let mut check =
                |is_wrong: bool, rule, message| found.extend(is_wrong.then_some((at.span, rule, message)));
            let is_repeat = seen.contains(&at.keyword);
            seen.extend((!is_repeat).then_some(at.keyword));
            let is_single = matches!(at.keyword, Keyword::Cmd | Keyword::Entrypoint | Keyword::Healthcheck);
            check(
                is_single && is_repeat,
                "MultipleInstructionsDisallowed",
                "only the last of these in a stage counts",
            );
            let has_secret = match &at.command {
                Command::Arg(args) => args.iter().any(|arg| looks_secret(&arg.name)),
                Command::Env(pairs) => pairs.iter().any(|pair| looks_secret(&pair.key)),
                _ => false,
            };
            check(has_secret, "SecretsUsedInArgOrEnv", "ARG and ENV stay in the image; use a secret mount");
            match &at.command {
                Command::Env(pairs) | Command::Label(pairs) => {
                    let is_legacy =
                        matches!(&pairs[..], [pair] if !at.text().contains(&format!("{}=", pair.key.text)));
                    check(is_legacy, "LegacyKeyValueFormat", "write NAME=VALUE");
                }
                Command::Cmd(CommandLine::Shell(_)) | Command::Entrypoint(CommandLine::Shell(_)) => {
                    check(
                        stage.config.config.shell.is_empty(),
                        "JSONArgsRecommended",
                        "a shell keeps signals from the command; write a JSON array",
                    );
                }
                Command::Workdir(path) => {
                    let is_relative = !path.text.trim_start_matches(['"', '\'']).starts_with(['/', '$']);
                    check(
                        is_relative && !is_repeat,
                        "WorkdirRelativePath",
                        "the first WORKDIR depends on the base image's",
                    );
                }
                Command::Expose(ports) => {
                    for port in ports.iter().map(|port| &port.text).filter(|port| !port.contains('$')) {
                        check(
                            port.contains(':'),
                            "ExposeInvalidFormat",
                            "EXPOSE takes no address or host port",
                        );
                        check(
                            port.contains(char::is_uppercase),
                            "ExposeProtoCasing",
                            "a protocol should be in lower case",
                        );
                    }
                }
                _ => {}
            }
        }
        has_workdir.push(seen.contains(&Keyword::Workdir));
    }
    found
}

fn looks_secret(name: &Word) -> bool {
    let has = |words: &[&str]| name.text.to_lowercase().split('_').any(|part| words.contains(&part));
    has(&SECRET_WORDS) && !has(&HARMLESS_WORDS)
}
