//! The instructions that change only the configuration. Each returns its entry in the history.

use overply_dockerfile::{Arg, CommandLine, Error, Pair, Variables, Word};
use overply_image::Empty;

use crate::expose;
use crate::lower::Lowering;

const SIGNALS: [&str; 34] = [
    "ABRT", "ALRM", "BUS", "CHLD", "CLD", "CONT", "FPE", "HUP", "ILL", "INT", "IO", "IOT", "KILL", "PIPE",
    "POLL", "PROF", "PWR", "QUIT", "SEGV", "STKFLT", "STOP", "SYS", "TERM", "TRAP", "TSTP", "TTIN", "TTOU",
    "URG", "USR1", "USR2", "VTALRM", "WINCH", "XCPU", "XFSZ",
];

impl Lowering<'_> {
    pub fn arg(&mut self, args: &[Arg]) -> Result<String, Error> {
        let mut history = "ARG".to_owned();
        for Arg { name, default } in args {
            let value = match (self.shared.options.build_args.get(&name.text), default) {
                (Some(given), _) => Some(given.clone()),
                (None, Some(default)) => Some(self.scope().word(default)?),
                (None, None) => self.shared.globals.value(&name.text).map(str::to_owned),
            };
            history.extend([" ", &name.text]);
            self.arguments.declared.set(&name.text, "");
            if let Some(value) = value {
                self.shared.expansion.charge(name.span, [&value])?;
                history.extend(["=", &value]);
                self.shared.assigned.borrow_mut().insert((name.text.clone(), value.clone()));
                self.arguments.variables.set(&name.text, &value);
            }
        }
        Ok(history)
    }

    pub fn env(&mut self, pairs: &[Pair]) -> Result<String, Error> {
        let (pairs, history) = self.pairs("ENV", pairs)?;
        for (name, value) in pairs {
            self.arguments.variables.set(&name, &value);
            self.image_env.set(&name, &value);
        }
        Ok(history)
    }

    pub fn label(&mut self, pairs: &[Pair]) -> Result<String, Error> {
        let (pairs, history) = self.pairs("LABEL", pairs)?;
        self.image.config.labels.extend(pairs);
        Ok(history)
    }

    /// All of an instruction's pairs are expanded before any takes effect.
    fn pairs(&self, keyword: &str, pairs: &[Pair]) -> Result<(Vec<(String, String)>, String), Error> {
        let (mut expanded, mut history) = (Vec::new(), keyword.to_owned());
        for pair in pairs {
            let (key, value) = (self.scope().word(&pair.key)?, self.scope().word(&pair.value)?);
            history.extend([" ", &key, "=", &value]);
            expanded.push((key, value));
        }
        Ok((expanded, history))
    }

    pub fn cmd(&mut self, command: &CommandLine) -> String {
        self.image.config.cmd = self.argv(command);
        self.image.config.args_escaped = true;
        self.has_own_cmd = true;
        format!("CMD {}", quoted_list(&self.image.config.cmd))
    }

    pub fn entrypoint(&mut self, command: &CommandLine) -> String {
        self.image.config.entrypoint = self.argv(command);
        if !self.has_own_cmd {
            self.image.config.cmd.clear();
        }
        format!("ENTRYPOINT {}", quoted_list(&self.image.config.entrypoint))
    }

    pub fn expose(&mut self, words: &[Word]) -> Result<String, Error> {
        let mut all = Vec::new();
        for word in words {
            for text in self.scope().words(word)? {
                let ports = expose::ports(&text).ok_or_else(|| {
                    Error::new(word.span, format!("`{text}` is not a valid port"))
                        .with_hint("write it like 80, 53/udp or 7000-7010")
                })?;
                self.shared.expansion.charge(word.span, &ports)?;
                all.extend(ports);
            }
        }
        let history = format!("EXPOSE [{}]", all.join(" "));
        self.image.config.exposed_ports.extend(all.into_iter().map(|port| (port, Empty {})));
        Ok(history)
    }

    pub fn volume(&mut self, words: &[Word]) -> Result<String, Error> {
        let mut paths = Vec::new();
        for word in words {
            let path = self.scope().text(word.text.trim(), word.span)?;
            if path.is_empty() {
                return Err(Error::new(word.span, "a volume's path cannot be empty"));
            }
            self.image.config.volumes.insert(path.clone(), Empty {});
            paths.push(path);
        }
        Ok(format!("VOLUME [{}]", paths.join(" ")))
    }

    pub fn stop_signal(&mut self, word: &Word) -> Result<String, Error> {
        let signal = self.scope().word(word)?;
        if !is_signal(&signal) {
            return Err(Error::new(word.span, format!("`{signal}` is not a signal")));
        }
        self.image.config.stop_signal = signal;
        Ok(format!("STOPSIGNAL {}", self.image.config.stop_signal))
    }

    pub fn shell(&mut self, words: &[Word]) -> String {
        self.image.config.shell = words.iter().map(|word| word.text.clone()).collect();
        format!("SHELL [{}]", self.image.config.shell.join(" "))
    }

    pub fn user(&mut self, word: &Word) -> Result<String, Error> {
        self.image.config.user = self.scope().word(word)?;
        Ok(format!("USER {}", self.image.config.user))
    }

    pub fn maintainer(&mut self, word: &Word) -> String {
        self.image.author.clone_from(&word.text);
        format!("MAINTAINER {}", word.text)
    }
}

fn quoted_list(words: &[String]) -> String {
    format!("[{}]", words.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(" "))
}

fn is_signal(text: &str) -> bool {
    let upper = text.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    let offset = name.strip_prefix("RTMIN+").or(name.strip_prefix("RTMAX-"));
    text.parse::<u32>().is_ok_and(|number| number > 0)
        || SIGNALS.contains(&name)
        || matches!(name, "RTMIN" | "RTMAX")
        || offset.is_some_and(|offset| matches!(offset.parse(), Ok(1..=15_u8)))
}
