//! From logical lines to instructions and stages.

use strum::VariantNames;

use crate::arguments::Arguments;
use crate::limits::MAX_INSTRUCTIONS;
use crate::lines::{Line, Reader, check_size};
use crate::words::{json_words, plain_word};
use crate::{Command, Dockerfile, Error, Instruction, Keyword, Span, Stage, flags, heredoc};

/// Parses a whole Dockerfile, and stops at its first fault.
pub fn parse(source: &str) -> Result<Dockerfile, Error> {
    check_size(source.len())?;
    let mut reader = Reader::new(source);
    let directives = reader.directives()?;
    let mut global_args = Vec::new();
    let mut stages: Vec<Stage> = Vec::new();
    let mut count = 0;
    while let Some(line) = reader.logical() {
        let instruction = instruction(line, &mut reader, false)?;
        count += 1;
        if count > MAX_INSTRUCTIONS {
            let message = format!("more than the limit of {MAX_INSTRUCTIONS} instructions");
            return Err(Error::new(instruction.span, message));
        }
        match (&instruction.command, stages.last_mut()) {
            (Command::From { image, name }, _) => {
                let (image, name) = (image.clone(), name.clone());
                stages.push(Stage { from: instruction, image, name, instructions: Vec::new() });
            }
            (_, Some(stage)) => stage.instructions.push(instruction),
            (Command::Arg(_), None) => global_args.push(instruction),
            (_, None) => {
                let message = format!("{} comes before the first FROM", instruction.keyword);
                return Err(
                    Error::new(instruction.keyword_span, message).with_hint("only ARG may stand there")
                );
            }
        }
    }
    if stages.is_empty() {
        return Err(Error::new(Span::default(), "the Dockerfile has no FROM instruction"));
    }
    let (syntax, check) = (directives.syntax, directives.check);
    Ok(Dockerfile { escape: reader.escape, syntax, check, global_args, stages, comments: reader.comments })
}

/// Parses an ONBUILD trigger as an image stores it. Spans refer to `trigger`.
pub fn parse_trigger(trigger: &str) -> Result<Instruction, Error> {
    check_size(trigger.len())?;
    let mut reader = Reader::new(trigger);
    let not_one = || Error::new(Span::new(0, trigger.len()), "a trigger must be exactly one instruction");
    let line = reader.logical().ok_or_else(not_one)?;
    let instruction = instruction(line, &mut reader, true)?;
    if reader.logical().is_some() { Err(not_one()) } else { Ok(instruction) }
}

fn instruction(line: Line, reader: &mut Reader<'_>, is_trigger: bool) -> Result<Instruction, Error> {
    let first = plain_word(&line, 0);
    let (written, keyword_span) = (line.slice(first.clone()), line.span(first.clone()));
    let keyword = written.parse::<Keyword>().map_err(|_| unknown_instruction(written, keyword_span))?;
    if is_trigger && matches!(keyword, Keyword::Onbuild | Keyword::From | Keyword::Maintainer) {
        return Err(Error::new(keyword_span, format!("{keyword} cannot be an ONBUILD trigger")));
    }
    if let Some(offset) = line.text.find('\0') {
        return Err(Error::new(line.span(offset..offset + 1), "an instruction cannot contain a NUL byte"));
    }
    let (flags, start) = flags::read(&line, first.end, keyword, reader.escape)?;
    let mut heredocs = Vec::new();
    if matches!(keyword, Keyword::Run | Keyword::Copy | Keyword::Add) && json_words(&line, start)?.is_none() {
        heredocs = heredoc::read(&line, start, reader)?;
    }
    let arguments = Arguments { line: &line, start, keyword, escape: reader.escape };
    let command = match keyword {
        Keyword::Add => Command::Add(arguments.copy(&heredocs)?),
        Keyword::Arg => Command::Arg(arguments.args()?),
        Keyword::Cmd => Command::Cmd(arguments.command_line()?),
        Keyword::Copy => Command::Copy(arguments.copy(&heredocs)?),
        Keyword::Entrypoint => Command::Entrypoint(arguments.command_line()?),
        Keyword::Env => Command::Env(arguments.pairs()?),
        Keyword::Expose => Command::Expose(arguments.words()?),
        Keyword::From => arguments.from()?,
        Keyword::Healthcheck => Command::Healthcheck(arguments.healthcheck()?),
        Keyword::Label => Command::Label(arguments.pairs()?),
        Keyword::Maintainer => Command::Maintainer(arguments.text()?),
        Keyword::Onbuild => {
            arguments.text()?;
            let trigger = instruction(line.tail(start), reader, true)?;
            heredocs.clone_from(&trigger.heredocs);
            Command::Onbuild(Box::new(trigger))
        }
        Keyword::Run => Command::Run(arguments.run()?),
        Keyword::Shell => Command::Shell(arguments.shell()?),
        Keyword::StopSignal => Command::StopSignal(arguments.text()?),
        Keyword::User => Command::User(arguments.text()?),
        Keyword::Volume => Command::Volume(arguments.list()?),
        Keyword::Workdir => Command::Workdir(arguments.text()?),
    };
    let span = line.span(0..line.text.len());
    Ok(Instruction { keyword, keyword_span, span, flags, command, heredocs, line })
}

fn unknown_instruction(written: &str, span: Span) -> Error {
    let error = Error::new(span, format!("unknown instruction `{}`", overply_text::shortened(written, 60)));
    if written.starts_with(['&', '|', '-']) {
        return error.with_hint("the line before may lack its continuation character");
    }
    error.suggesting(written, Keyword::VARIANTS.iter().copied())
}
