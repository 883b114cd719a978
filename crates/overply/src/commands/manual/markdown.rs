//! The command reference, as docs/commands.md has it.

use clap::{Arg, ArgAction, Command};

const INTRODUCTION: &str = "\
# Commands

This page is generated from the code: `overply manual > docs/commands.md`. `overply COMMAND --help` and
`man overply-COMMAND` say the same. The options of `overply` itself apply to every command.";

/// `commands` starts with the root.
pub fn reference(commands: &[&Command]) -> String {
    let row = |command: &&Command| {
        let name = full_name(command);
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        format!("\n| [`{name}`](#{}) | {} |", name.replace(' ', "-"), escape(&about))
    };
    let rows: String = commands.iter().skip(1).map(row).collect();
    let mut blocks = vec![INTRODUCTION.to_owned(), format!("| Command | Purpose |\n|---|---|{rows}")];
    blocks.extend(commands.iter().enumerate().flat_map(|(index, command)| section(command, index == 0)));
    blocks.join("\n\n")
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

fn section(command: &Command, is_root: bool) -> Vec<String> {
    let mut blocks = vec![format!("## {}", full_name(command))];
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    blocks.extend(about.split("\n\n").map(|paragraph| escape(paragraph.trim_end_matches('.')) + "."));
    let usage = command.clone().render_usage().to_string();
    let forms: Vec<&str> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    blocks.push(format!("```text\n{}\n```", forms.join("\n")));
    let aliases: Vec<String> = command.get_visible_aliases().map(|alias| format!("`{alias}`")).collect();
    if !aliases.is_empty() {
        blocks.push(format!("Also called {}.", aliases.join(" or ")));
    }
    let is_own = |arg: &&Arg| is_root || !(arg.is_global_set() || arg.get_id() == "help");
    let arguments = command.get_arguments().filter(|arg| !arg.is_hide_set()).filter(is_own);
    let rows: String = arguments.map(|arg| format!("\n| `{}` | {} |", spelling(arg), meaning(arg))).collect();
    if !rows.is_empty() {
        blocks.push(format!("| Argument | Meaning |\n|---|---|{rows}"));
    }
    blocks.push(format!("```sh\n{}\n```", examples(command)));
    blocks
}

fn spelling(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|letter| format!("-{letter}, "));
    format!("{}{arg}", short.unwrap_or_default()).replace('|', r"\|")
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
        list("Values", values.map(|value| value.get_name().to_owned()).collect());
        list("Default", arg.get_default_values().iter().map(|value| value.display().to_string()).collect());
    }
    list("Variable", arg.get_env().iter().map(|name| name.display().to_string()).collect());
    list("Also", arg.get_visible_aliases().into_iter().flatten().map(|name| format!("--{name}")).collect());
    if matches!(arg.get_action(), ArgAction::Append) && !arg.is_positional() {
        sentences.push("May be repeated".to_owned());
    }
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
