//! Commands of package managers, read by the table of `overply_packages`.

use std::collections::BTreeMap;

use overply_packages::{
    DEVELOPMENT_OPTIONS, Install, Manager, Needs, OPTIONS_WITH_VALUE, PRODUCTION_OPTIONS,
};

use super::call::UNKNOWN;
use super::tools::unpacked_marker;
use super::{Call, Files, Session, child};

const PACKAGE_FILES: [&str; 6] = [".whl", ".tgz", ".tar.gz", ".apk", ".deb", ".rpm"];

/// What decides how a manager behaves, beside its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub variables: &'a BTreeMap<String, String>,
    pub files: &'a Files,
}

impl Call {
    /// The program, or the module that Python runs. Every spelling of pip is `pip`.
    pub fn tool(&self) -> &str {
        let is_pip = self.program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "pip";
        let module = self.value('m', "module").filter(|_| self.program.starts_with("python"));
        if is_pip { "pip" } else { module.unwrap_or(&self.program) }
    }

    pub fn manager(&self) -> Option<&'static Manager> {
        let only_prints = self.has("", "version") || self.has("", "help") || self.args == ["-v"];
        Manager::of(self.tool()).filter(|_| !only_prints)
    }

    /// The operands of a package manager, without the values of switches and Cargo's `+toolchain`.
    pub fn subcommand(&self) -> Vec<&str> {
        let mut operands = self.operands(OPTIONS_WITH_VALUE);
        operands.retain(|word| !matches!(*word, "true" | "false") && !word.starts_with('+'));
        operands
    }

    /// The manager and its first operand, for a message.
    pub fn title(&self) -> String {
        let first = self.subcommand().first().copied().filter(|first| !first.contains(UNKNOWN));
        Vec::from_iter([self.tool()].into_iter().chain(first)).join(" ")
    }

    /// Whether the arguments fit one of the table's `commands`.
    pub fn is_one_of(&self, commands: &[&str]) -> bool {
        let operands = self.subcommand();
        commands.iter().any(|command| {
            let (options, words): (Vec<&str>, Vec<&str>) =
                command.split_whitespace().partition(|word| word.starts_with('-'));
            let fits = match words.as_slice() {
                ["*", word] => operands.contains(word),
                [start @ .., "*"] => operands.starts_with(start),
                all => operands == all,
            };
            fits && options.iter().all(|option| self.has_option(option))
        })
    }

    /// Whether one of the table's `signs` is there.
    pub fn shows(&self, signs: &[&str], around: Surroundings<'_>) -> bool {
        signs.iter().any(|sign| match sign.as_bytes().first() {
            Some(b'-') => self.has_option(sign),
            Some(b'.') => self.path(sign).is_some_and(|path| around.files.get(&path).is_some()),
            _ => {
                let assigned = self.written.iter().filter_map(|word| Some(word.split_once('=')?.0));
                around
                    .variables
                    .keys()
                    .map(String::as_str)
                    .chain(assigned)
                    .any(|name| name.eq_ignore_ascii_case(sign))
            }
        })
    }

    fn has_option(&self, start: &str) -> bool {
        let is_apart = |(option, value): (&str, &str)| {
            self.args.windows(2).any(|pair| pair[0] == option && pair[1].starts_with(value))
        };
        self.args.iter().chain(&self.written).any(|word| word.starts_with(start))
            || start.split_once('=').is_some_and(is_apart)
    }

    /// Whether all that it names are files, so that it may fetch nothing.
    pub fn names_only_files(&self) -> bool {
        let is_file = |name: &&str| {
            PACKAGE_FILES.iter().any(|ending| name.ends_with(ending)) || name.ends_with(['*', ')'])
        };
        self.subcommand().get(1..).is_some_and(|names| !names.is_empty() && names.iter().all(is_file))
    }

    /// The packages that it names, without versions, and the name that apk gives to all of them.
    pub fn packages(&self) -> Vec<&str> {
        let group = self.value('t', "virtual").filter(|_| self.program == "apk");
        let names = self.subcommand().into_iter().skip(1).chain(group);
        names
            .filter(|name| !name.contains(UNKNOWN))
            .filter_map(|name| name.split(['=', '@', '<', '>', '~', '[']).next())
            .collect()
    }

    /// How it fetches a project's dependencies or system packages, if it does.
    pub fn install(&self, around: Surroundings<'_>) -> Option<&'static Install> {
        self.manager()?.installs.iter().find(|install| {
            let uses_source = match install.needs {
                Needs::Nothing => self.subcommand().iter().any(|name| name.contains(['/', '\0'])),
                Needs::Requirements => {
                    self.subcommand().contains(&".") || self.value('r', "requirement").is_none()
                }
                Needs::Manifests(..) => false,
            };
            self.is_one_of(install.commands) && !self.shows(install.unless, around) && !uses_source
        })
    }
}

impl Session<'_> {
    /// Notes what an install puts into the project's directory, and what a prune takes out again.
    pub(super) fn use_manager(&mut self, call: &Call, manager: &Manager) {
        let around = Surroundings { variables: &self.trace.variables, files: self.files };
        let installs = call.install(around);
        let prunes = manager.installs.iter().find(|install| call.is_one_of(install.pruned_by));
        let Some(output) = installs.or(prunes).and_then(|install| call.path(install.output?)) else { return };
        let is_production = call.shows(PRODUCTION_OPTIONS, around)
            || around.variables.get("NODE_ENV").is_some_and(|value| value == "production");
        let wants_everything = call.shows(DEVELOPMENT_OPTIONS, around);
        let development = child(&output, "(development packages)");
        if prunes.is_some() || (is_production && !wants_everything) {
            self.delete(&self.select(&[development], true), &call.title(), &call.place);
        } else {
            self.produce(development);
        }
        if installs.is_some() {
            self.produce(unpacked_marker(&output));
        }
    }
}
