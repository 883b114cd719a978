//! What each instruction takes after its flags.

use std::ops::Range;

use crate::lines::Line;
use crate::words::{json_words, plain_word, plain_words, quoted_words, skip_blanks};
use crate::{Arg, Command, CommandLine, CopyArgs, CopySource, Error, Heredoc, Keyword, Pair, Word};

#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    pub line: &'a Line,
    pub start: usize,
    pub keyword: Keyword,
    pub escape: char,
}

impl Arguments<'_> {
    fn error(self, problem: &str) -> Error {
        Error::new(self.line.span(0..self.line.text.len()), format!("{} {problem}", self.keyword))
    }

    fn rest(self) -> Word {
        self.line.word(self.start..self.line.text.len())
    }

    pub fn text(self) -> Result<Word, Error> {
        Some(self.rest()).filter(|word| !word.text.is_empty()).ok_or_else(|| self.error("needs an argument"))
    }

    pub fn words(self) -> Result<Vec<Word>, Error> {
        self.text()?;
        Ok(plain_words(self.line, self.start))
    }

    pub fn list(self) -> Result<Vec<Word>, Error> {
        match json_words(self.line, self.start)? {
            Some(words) if words.is_empty() => Err(self.error("needs an argument")),
            Some(words) => Ok(words),
            None => self.words(),
        }
    }

    pub fn command_line(self) -> Result<CommandLine, Error> {
        Ok(json_words(self.line, self.start)?
            .map_or_else(|| CommandLine::Shell(self.rest()), CommandLine::Exec))
    }

    /// Templates leave a bare RUN behind, and a shell takes an empty command.
    pub fn run(self) -> Result<CommandLine, Error> {
        if self.rest().text.is_empty() { self.command_line() } else { self.required_command_line() }
    }

    fn required_command_line(self) -> Result<CommandLine, Error> {
        match self.command_line()? {
            CommandLine::Exec(words) if words.is_empty() => Err(self.error("needs a command")),
            CommandLine::Shell(word) if word.text.is_empty() => Err(self.error("needs a command")),
            command => Ok(command),
        }
    }

    pub fn shell(self) -> Result<Vec<Word>, Error> {
        json_words(self.line, self.start)?.filter(|words| !words.is_empty()).ok_or_else(|| {
            self.error("needs a JSON array of strings").with_hint(r#"for example: SHELL ["/bin/bash", "-c"]"#)
        })
    }

    pub fn healthcheck(self) -> Result<Option<CommandLine>, Error> {
        let kind = plain_word(self.line, self.start);
        let after = Self { start: skip_blanks(self.line, kind.end), ..self };
        match self.line.slice(kind).to_ascii_uppercase().as_str() {
            "CMD" => after.required_command_line().map(Some),
            "NONE" if after.rest().text.is_empty() => Ok(None),
            "NONE" => Err(self.error("NONE takes no arguments")),
            _ => Err(self.error("needs `CMD command` or `NONE`")),
        }
    }

    pub fn from(self) -> Result<Command, Error> {
        match self.words()?.as_slice() {
            [image] => Ok(Command::From { image: image.clone(), name: None }),
            [image, keyword, name] if keyword.text.eq_ignore_ascii_case("as") => {
                Ok(Command::From { image: image.clone(), name: Some(stage_name(name)?) })
            }
            _ => Err(self.error("takes `IMAGE` or `IMAGE AS NAME`")),
        }
    }

    pub fn copy(self, heredocs: &[Heredoc]) -> Result<CopyArgs, Error> {
        let json = json_words(self.line, self.start)?;
        let mut sources = Vec::new();
        for word in json.unwrap_or_else(|| plain_words(self.line, self.start)) {
            match heredocs.iter().find(|heredoc| heredoc.marker.range().contains(&word.span.start)) {
                Some(heredoc) if heredoc.marker.start == word.span.start => {
                    sources.push(CopySource::Heredoc(heredoc.clone()));
                }
                Some(_) => {}
                None => sources.push(CopySource::Word(word)),
            }
        }
        match sources.pop() {
            Some(CopySource::Word(dest)) if !sources.is_empty() => Ok(CopyArgs { sources, dest }),
            Some(CopySource::Heredoc(_)) => Err(self.error("needs a destination after its heredoc")),
            _ => Err(self.error("needs at least one source and a destination")),
        }
    }

    pub fn pairs(self) -> Result<Vec<Pair>, Error> {
        self.text()?;
        let words = quoted_words(self.line, self.start, self.escape);
        if words.first().is_some_and(|first| !self.line.slice(first.clone()).contains('=')) {
            let key = plain_word(self.line, self.start);
            let value = Self { start: skip_blanks(self.line, key.end), ..self }.rest();
            if value.text.is_empty() {
                return Err(self.error("needs a name and a value").with_hint("write `NAME=VALUE`"));
            }
            return Ok(vec![Pair { key: self.line.word(key), value }]);
        }
        let pair = |range| match self.assignment(range)? {
            (key, Some(value)) => Ok(Pair { key, value }),
            (key, None) => Err(Error::new(key.span, format!("`{}` is not of the form NAME=VALUE", key.text))
                .with_hint("put quotes around a value that contains spaces")),
        };
        words.into_iter().map(pair).collect()
    }

    pub fn args(self) -> Result<Vec<Arg>, Error> {
        self.text()?;
        let arg = |range| self.assignment(range).map(|(name, default)| Arg { name, default });
        quoted_words(self.line, self.start, self.escape).into_iter().map(arg).collect()
    }

    fn assignment(self, range: Range<usize>) -> Result<(Word, Option<Word>), Error> {
        match self.line.slice(range.clone()).find('=') {
            None => Ok((self.line.word(range), None)),
            Some(0) => {
                Err(Error::new(self.line.span(range), format!("{} needs a name before `=`", self.keyword)))
            }
            Some(length) => {
                let equals = range.start + length;
                Ok((self.line.word(range.start..equals), Some(self.line.word(equals + 1..range.end))))
            }
        }
    }
}

fn stage_name(word: &Word) -> Result<Word, Error> {
    let text = word.text.to_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if text.starts_with(|c: char| c.is_ascii_lowercase()) && text.chars().all(allowed) {
        return Ok(Word { text, span: word.span });
    }
    let error = Error::new(word.span, format!("`{}` is not a valid stage name", word.text));
    Err(error.with_hint("start with a letter, then use letters, digits, `-`, `_` and `.`"))
}
