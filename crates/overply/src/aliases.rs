//! Docker's longer names for our commands, such as `image ls`. They are replaced before anything is parsed.

use std::ffi::OsString;

use clap::Args;

use crate::failure::Failure;
use crate::globals::Globals;

const BUILDER: &[&str] = &["build", "b=build", "du=df", "imagetools", "prune=prune --only=cache", "version"];

/// Each member is `COMMAND`, or `NAME=COMMAND` where that has another name.
const GROUPS: &[(&str, &[&str])] = &[
    ("buildx", BUILDER),
    ("builder", BUILDER),
    (
        "image",
        &[
            "build",
            "history",
            "inspect=inspect --type=image",
            "list=images",
            "load",
            "ls=images",
            "prune=prune --only=images",
            "pull",
            "push",
            "remove=rmi",
            "rm=rmi",
            "save",
            "tag",
        ],
    ),
    (
        "container",
        &[
            "commit",
            "cp",
            "create",
            "diff",
            "exec",
            "inspect=inspect --type=container",
            "kill",
            "list=ps",
            "logs",
            "ls=ps",
            "port",
            "prune=prune --only=containers",
            "ps",
            "remove=rm",
            "restart",
            "rm",
            "run",
            "start",
            "stop",
            "wait",
        ],
    ),
    ("system", &["df", "info", "prune"]),
];

pub enum Expanded {
    Arguments(Vec<OsString>),
    /// A group's members, which were asked for.
    Help(String),
}

pub fn expand(mut arguments: Vec<OsString>) -> Result<Expanded, Failure> {
    let start = next_word(&arguments, 1);
    let Some((group, members)) =
        GROUPS.iter().find(|(group, _)| arguments.get(start).is_some_and(|word| word == group))
    else {
        return Ok(Expanded::Arguments(arguments));
    };
    let members = members.iter().map(|member| member.split_once('=').unwrap_or((member, member)));
    let position = next_word(&arguments, start + 1);
    let Some(word) = arguments.get(position) else {
        let lines: String =
            members.map(|(name, command)| format!("\n  {name:12}overply {command}")).collect();
        return Ok(Expanded::Help(format!(
            "Usage: overply {group} COMMAND\n\nEach is another name for a command:{lines}"
        )));
    };
    let Some((_, command)) = members.clone().find(|(name, _)| word == name) else {
        let known: Vec<&str> = members.map(|(name, _)| name).collect();
        let failure = Failure::new(format!("`{group} {}` is not supported", word.display())).exit_code(2);
        let failure = failure.hint(format!("`{group}` has {}", known.join(", ")));
        let serve = (*group == "buildx").then_some("the real buildx can use `overply serve` as its builder");
        return Err(serve.into_iter().fold(failure, Failure::hint));
    };
    let mut between = arguments.drain(start..=position).skip(1).take(position - start - 1);
    let mut words = Vec::new();
    // buildx takes --builder before any of its commands. There is only one here.
    while let Some(option) = between.next() {
        match option.to_string_lossy().strip_prefix("--builder") {
            Some("") => drop(between.next()),
            Some(value) if value.starts_with('=') => {}
            _ => words.push(option),
        }
    }
    drop(between);
    words.extend(command.split(' ').map(OsString::from));
    arguments.splice(start..start, words);
    Ok(Expanded::Arguments(arguments))
}

/// The position of the first argument from `position` on that is neither an option nor its value.
fn next_word(arguments: &[OsString], mut position: usize) -> usize {
    let takes_value = |name: &str| {
        let globals = Globals::augment_args(clap::Command::new(""));
        let mut with_values = globals.get_arguments().filter(|option| option.get_action().takes_values());
        name == "builder" || with_values.any(|option| option.get_long() == Some(name))
    };
    while let Some(option) =
        arguments.get(position).map(|word| word.to_string_lossy()).filter(|word| word.starts_with('-'))
    {
        position += 1 + usize::from(option.strip_prefix("--").is_some_and(takes_value));
    }
    position
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    fn expanded(line: &str) -> String {
        match expand(line.split(' ').map(OsString::from).collect()) {
            Ok(Expanded::Arguments(words)) => words.join(" ".as_ref()).into_string().unwrap(),
            Ok(Expanded::Help(text)) => text,
            Err(failure) => failure.render().0,
        }
    }

    #[test]
    fn only_the_command_is_replaced() {
        for (line, wanted) in [
            ("o --store image image --debug ls -q", "o --store image --debug images -q"),
            ("o buildx --builder build --builder=b build -t image .", "o build -t image ."),
            ("o container run image ls", "o run image ls"),
            ("o run image ls", "o run image ls"),
            ("o --store", "o --store"),
        ] {
            assert_eq!(expanded(line), wanted);
        }
        assert!(expanded("o image --help").contains("overply rmi"));
        assert!(expanded("o buildx bake").contains("`buildx bake` is not supported"));
    }

    #[test]
    fn every_alias_leads_to_a_command_and_hides_none() {
        for (group, members) in GROUPS {
            assert!(Cli::command().find_subcommand(group).is_none());
            for member in *members {
                let line = expanded(&format!("o {group} {} --help", member.split('=').next().unwrap()));
                let answer = Cli::command().try_get_matches_from(line.split(' ')).unwrap_err();
                assert_eq!(answer.kind(), clap::error::ErrorKind::DisplayHelp, "{line}");
            }
        }
    }
}
