//! The binary under the name `executor`: Kaniko's command line, in front of `overply build`.

mod context;
mod digests;
mod flags;
mod registries;
mod translate;

use std::ffi::OsString;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, FromArgMatches};
use overply_builder::{IMAGE_DIRECTORY, IN_PLACE_DIRECTORY};
use overply_store::EngineChoice;
use tempfile::TempDir;

use self::digests::DigestFiles;
use self::flags::Flags;
use self::translate::Cache;
use super::building::{Build, Extras, exit_until_watched};
use crate::app::App;
use crate::failure::Failure;
use crate::output;

pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let mut flags = match Flags::parse(arguments) {
        Ok(flags) => flags,
        Err(help) if !help.use_stderr() => return print(help),
        Err(error) => return output::report(usage(&error)),
    };
    if flags.words.iter().any(|word| word == "version") {
        return print(concat!("Overply version : ", env!("CARGO_PKG_VERSION")));
    }
    flags.globals.debug |= ["trace", "debug"].contains(&&*flags.verbosity.to_lowercase());
    // An empty path and the root ignore nothing.
    flags.ignore_path.retain(|path| path.parent().is_some());
    let is_free_to_choose = flags.globals.engine == EngineChoice::Auto && crate::engine::is_in_our_image();
    if flags.force || (is_free_to_choose && !flags.ignore_path.is_empty()) {
        flags.globals.engine = EngineChoice::InPlace;
    }
    // It holds the store, so it goes only once that is closed.
    let mut work = None;
    App::new(&flags.globals, false).run(|app| {
        exit_until_watched()?;
        flags.complete()?;
        app.isolate()?;
        run(&flags, app, work.insert(work_directory(&flags)?).path())
    })
}

fn run(flags: &Flags, app: &mut App, work: &Path) -> Result<ExitCode, Failure> {
    // As with Kaniko, one build leaves nothing for the next.
    if flags.globals.store.is_none() {
        app.use_disposable_store(work.join("store"));
    }
    let (cache, digests) = (Cache::of(flags)?, DigestFiles::prepare(flags)?);
    let mut build = parse_build(translate::build_flags(flags, cache.as_ref(), !digests.is_empty()))?;
    let pushed = if flags.no_push { &[] } else { &flags.destinations[..] };
    let cache = if let Some(Cache::Registry(name)) = &cache { Some(name) } else { None };
    app.use_registry(registries::client(flags, &Vec::from_iter(pushed.iter().chain(cache)))?);
    let checked = pushed.iter().chain(cache.filter(|_| flags.no_push && !flags.no_push_cache));
    for name in checked.filter(|_| !flags.registries.skip_push_permission_check) {
        let context = format_args!("cannot push to {}", name.familiar_name());
        app.registry()?.check_push(name).map_err(|error| Failure::from(error).context(context))?;
    }

    build.context = context::directory(flags, app, work)?;
    build.file = Some(context::dockerfile(flags, app, &build.context, work)?);
    let metadata = (!digests.is_empty()).then(|| work.join("metadata.json"));
    build.metadata_file.clone_from(&metadata);
    build.extras = Extras {
        ignored: flags.ignore_path.clone(),
        with_unused_stages: !flags.skip_unused_stages,
        cache_since: jiff::Timestamp::now().checked_sub(flags.cache_ttl).ok(),
        passes_on_exit_code: true,
    };
    let code = build.run(app)?;
    if let Some(metadata) = metadata {
        digests.write(&metadata, &flags.destinations, app.registry()?)?;
    }
    Ok(code)
}

/// The context is set later, once it has been fetched.
fn parse_build(words: Vec<String>) -> Result<Build, Failure> {
    let command = Build::augment_args(clap::Command::new("build").no_binary_name(true));
    let matches = command.try_get_matches_from(words.into_iter().chain([".".into()]));
    matches.and_then(|matches| Build::from_arg_matches(&matches)).map_err(|error| usage(&error))
}

fn work_directory(flags: &Flags) -> Result<TempDir, Failure> {
    let parent = match flags.kaniko_dir.as_str() {
        "" if Path::new(IMAGE_DIRECTORY).is_dir() => IMAGE_DIRECTORY.into(),
        // A step may empty /tmp.
        "" if crate::engine::in_place_obstacle(flags.globals.engine).is_none() => IN_PLACE_DIRECTORY.into(),
        "" => std::env::temp_dir(),
        given => std::path::absolute(given)?,
    };
    // A container ends with its first process, and its own files with it.
    let is_needless = std::process::id() == 1 && flags.kaniko_dir.is_empty();
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&parent)
        .and_then(|()| {
            tempfile::Builder::new().prefix("build-").disable_cleanup(is_needless).tempdir_in(&parent)
        })
        .map_err(|error| Failure::from(error).context(format_args!("cannot write to {}", parent.display())))
}

fn usage(error: &clap::Error) -> Failure {
    let text = overply_text::redact_urls(&error.to_string());
    let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let first_line = || text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned();
    Failure::new(unknown.map_or_else(first_line, |flag| format!("{flag} is not supported")))
        .hint("`executor --help` lists the flags")
}

fn print(text: impl std::fmt::Display) -> ExitCode {
    output::line(text).map_or_else(output::report, |()| ExitCode::SUCCESS)
}
