//! Which text of a RUN with heredocs is shell code.

use overply_dockerfile::{Command, CommandLine, Instruction};
use overply_plan::RunOp;

use super::session::is_shell;

/// The RUN's arguments, with a heredoc that a shell reads as that shell's command, and other heredocs left out.
pub(crate) fn argv_to_follow(run: &RunOp, instruction: Option<&Instruction>, source: &str) -> Vec<String> {
    let in_shell = |text: String| vec!["sh".to_owned(), "-c".to_owned(), text];
    if let Some(script) = &run.script {
        let names_a_shell =
            script.content.lines().next().unwrap_or_default().split_whitespace().any(is_shell);
        return if names_a_shell { in_shell(script.content.clone()) } else { Vec::new() };
    }
    let Some(Instruction { command: Command::Run(CommandLine::Shell(word)), heredocs, .. }) = instruction
    else {
        return run.argv.clone();
    };
    // A SHELL such as `conda run bash -c` ends in the real one.
    let argv = &run.argv[run.argv.iter().position(|word| is_shell(word)).unwrap_or(0)..];
    // Blanks in place of the markers keep every other word where it was.
    let line = heredocs.iter().fold(word.text.clone(), |line, heredoc| {
        let marker = source.get(heredoc.marker.range()).unwrap_or_default();
        line.replacen(marker, &" ".repeat(marker.len()), 1)
    });
    let operands: Vec<&str> =
        line.split_whitespace().filter(|word| !word.starts_with('-') && *word != "pipefail").collect();
    match (heredocs.as_slice(), operands.as_slice(), argv.split_last()) {
        ([lone], [program], _) if is_shell(program) => in_shell(lone.content()),
        ([_, ..], [_, ..], Some((_, shell))) => shell.iter().cloned().chain([line]).collect(),
        _ => argv.to_vec(),
    }
}
