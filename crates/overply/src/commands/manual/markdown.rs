//! The command reference, as docs/commands.md has it.

use clap::{Arg, ArgAction, Command};

const INTRODUCTION: &str = "\
# Commands

`overply manual > docs/commands.md` generates this page. `overply COMMAND --help` and `man overply-COMMAND` say the same.
The options of `overply` itself apply to every command, and an option with `...` may be repeated.";
/// Fewer options are described again, which is easier to read than a link.
const FEWEST_SHARED: usize = 6;

/// `commands` starts with the root.
pub fn reference(commands: &[&Command]) -> String {
    let links = Vec::from_iter(commands[0].get_subcommands().filter(|each| !each.is_hide_set()).map(link));
    let mut blocks = vec![INTRODUCTION.to_owned(), links.join(", ")];
    blocks.extend((0..commands.len()).flat_map(|index| section(commands[index], &commands[..index])));
    blocks.join("\n\n")
}

fn link(command: &Command) -> String {
    format!("[{}](#{})", command.get_name(), full_name(command).replace(' ', "-"))
}

pub fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

/// The text after the options, without its heading and indentation.
pub fn examples(command: &Command) -> String {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = text.lines().filter(|line| !matches!(*line, "Example:" | "Examples:"));
    lines.map(|line| line.strip_prefix("  ").unwrap_or(line)).collect::<Vec<_>>().join("\n")
}

fn section(command: &Command, earlier: &[&Command]) -> Vec<String> {
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let mut sentences =
        Vec::from_iter(about.split("\n\n").map(|text| escape(text.trim_end_matches('.')) + "."));
    let aliases: Vec<String> = command.get_visible_aliases().map(|alias| format!("`{alias}`")).collect();
    sentences.extend((!aliases.is_empty()).then(|| format!("Also called {}.", aliases.join(" or "))));
    let mut blocks = vec![format!("## {}", full_name(command)), sentences.join(" ")];

    let mut own = rows(command, earlier.is_empty());
    let shared_with = |other: &Command| {
        let theirs = rows(other, false);
        Vec::from_iter(
            own.iter()
                .filter(|row| row.0.get_long().is_some())
                .filter_map(|(arg, text)| theirs.iter().any(|other| other.1 == *text).then_some(*arg)),
        )
    };
    let most =
        earlier.iter().map(|other| (shared_with(other), other)).rev().max_by_key(|found| found.0.len());
    let shared = most.filter(|(shared, _)| shared.len() >= FEWEST_SHARED).map(|(shared, other)| {
        own.retain(|(arg, _)| !shared.contains(arg));
        let names = Vec::from_iter(shared.iter().filter_map(|arg| arg.get_long()));
        format!("\n| `--{}` | As for {}. |", names.join("`, `--"), link(other))
    });
    let table: String = own.into_iter().map(|row| row.1).chain(shared).collect();
    blocks.extend((!table.is_empty()).then(|| format!("| Argument | Meaning |\n|---|---|{table}")));
    let examples = Some(examples(command)).filter(|examples| examples != full_name(command));
    blocks.extend(examples.map(|examples| format!("```sh\n{examples}\n```")));
    blocks
}

/// The arguments with their rows of the table. The operands come first, in their order.
fn rows(command: &Command, is_root: bool) -> Vec<(&Arg, String)> {
    let is_own = |arg: &&Arg| is_root || !(arg.is_global_set() || arg.get_id() == "help");
    let mut arguments =
        Vec::from_iter(command.get_arguments().filter(|arg| !arg.is_hide_set()).filter(is_own));
    arguments.sort_by_key(|arg| !arg.is_positional());
    arguments.into_iter().map(|arg| (arg, format!("\n| `{}` | {} |", spelling(arg), meaning(arg)))).collect()
}

fn spelling(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|letter| format!("-{letter}, "));
    let repeats = matches!(arg.get_action(), ArgAction::Append) && !arg.is_positional();
    let long = arg.to_string();
    let more = if repeats && !long.ends_with("...") { "..." } else { "" };
    format!("{}{long}{more}", short.unwrap_or_default()).replace('|', r"\|")
}

fn meaning(arg: &Arg) -> String {
    let is_help = matches!(arg.get_action(), ArgAction::Help);
    let help = arg.get_long_help().filter(|_| !is_help).or(arg.get_help()).map(ToString::to_string);
    let mut sentences = Vec::from_iter(help.map(|help| escape(help.trim_end_matches('.'))));
    let mut list = |label: &str, items: Vec<String>| {
        if !items.is_empty() {
            sentences.push(format!("{label}: `{}`", items.join("`, `")));
        }
    };
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values().into_iter().filter(|value| !value.is_hide_set());
        let values = Vec::from_iter(values.map(|value| value.get_name().to_owned()));
        list("Values", if values == ["true", "false"] { Vec::new() } else { values });
        list("Default", arg.get_default_values().iter().map(|value| value.display().to_string()).collect());
    }
    list("Variable", arg.get_env().iter().map(|name| name.display().to_string()).collect());
    list("Also", arg.get_visible_aliases().into_iter().flatten().map(|name| format!("--{name}")).collect());
    sentences.extend((arg.is_required_set() && !arg.is_positional()).then(|| "Required".to_owned()));
    sentences.join(". ") + "."
}

/// One line that shows as written, in a table too. What is between backticks stays code.
fn escape(text: &str) -> String {
    let (mut escaped, mut is_code) = (String::new(), false);
    for character in text.split_whitespace().collect::<Vec<_>>().join(" ").chars() {
        is_code ^= character == '`';
        if character == '|' || (!is_code && matches!(character, '<' | '*' | '~' | '\\')) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
