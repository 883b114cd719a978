//! From one instruction to its step.

use overply_dockerfile::{Command, Error, Instruction, Word, path};

use crate::lower::Lowering;
use crate::{Input, Op, Step, copy, healthcheck};

impl Lowering<'_> {
    /// `inputs` has what `--from`, or each `--mount`, names.
    pub fn step(&mut self, instruction: &Instruction, inputs: &[Option<Input>]) -> Result<Step, Error> {
        let mut op = Op::Config;
        let created_by = match &instruction.command {
            Command::Add(args) | Command::Copy(args) => {
                let from = inputs.first().copied().flatten().unwrap_or(Input::Context);
                let (copy, history) = copy::lower(instruction, args, from, &self.cwd(), self.scope())?;
                self.shared.expansion.charge(instruction.span, [&copy.dest])?;
                op = Op::Copy(copy);
                Some(history)
            }
            Command::Run(command) => {
                let (run, history) = self.run(instruction, command, inputs)?;
                op = Op::Run(run);
                Some(history)
            }
            Command::Workdir(word) => {
                op = self.workdir(word)?;
                Some(format!("WORKDIR {}", self.image.config.working_dir))
            }
            Command::Healthcheck(command) => {
                let (check, history) = healthcheck::lower(instruction, command.as_ref())?;
                self.image.config.healthcheck = Some(check);
                Some(history)
            }
            Command::Onbuild(trigger) => {
                self.image.config.on_build.push(trigger.text_with_heredocs());
                None
            }
            Command::From { .. } => None,
            Command::Arg(args) => Some(self.arg(args)?),
            Command::Cmd(command) => Some(self.cmd(command)),
            Command::Entrypoint(command) => Some(self.entrypoint(command)),
            Command::Env(pairs) => Some(self.env(pairs)?),
            Command::Expose(words) => Some(self.expose(words)?),
            Command::Label(pairs) => Some(self.label(pairs)?),
            Command::Maintainer(word) => Some(self.maintainer(word)),
            Command::Shell(words) => Some(self.shell(words)),
            Command::StopSignal(word) => Some(self.stop_signal(word)?),
            Command::User(word) => Some(self.user(word)?),
            Command::Volume(words) => Some(self.volume(words)?),
        };
        let text = summary(instruction);
        self.shared.expansion.charge(instruction.span, created_by.iter().chain([&text]))?;
        Ok(Step { span: instruction.span, text, created_by, op })
    }

    fn workdir(&mut self, word: &Word) -> Result<Op, Error> {
        let written = self.scope().word(word)?;
        let path = path::absolute(&self.cwd(), &written);
        // BuildKit stores an absolute path as it was written, trailing slash included.
        self.image.config.working_dir = if written.starts_with('/') { written } else { path.clone() };
        let user = self.image.config.user.clone();
        self.shared.expansion.charge(word.span, [&user])?;
        Ok(if path == "/" { Op::Config } else { Op::Workdir { path, user } })
    }
}

fn summary(instruction: &Instruction) -> String {
    let mut text = instruction.keyword.to_string();
    for word in instruction.text().split_whitespace().skip(1) {
        text.extend([" ", word]);
    }
    if let (Command::Run(_), [heredoc]) = (&instruction.command, instruction.heredocs.as_slice()) {
        let mut lines = heredoc.body.trim().lines();
        let first = lines.next().unwrap_or_default();
        text.extend([" (", first, if lines.next().is_some() { "...)" } else { ")" }]);
    }
    if let Command::Add(_) = instruction.command { overply_text::redact_urls(&text) } else { text }
}
