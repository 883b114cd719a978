//! Expansion with errors that have spans, under one budget for the whole plan.

use std::cell::Cell;

use overply_dockerfile::{Error, ExpandError, Expander, Instruction, Span, Word};

use crate::environment::Environment;

/// The text that a plan may hold: expanded words, and the environment of each RUN and each stage.
const MAX_PLAN_BYTES: usize = 128 << 20;
/// About what a string costs besides its text.
const STRING_OVERHEAD: usize = 48;

pub(crate) struct Expansion {
    expander: Expander,
    bytes_left: Cell<usize>,
}

impl Expansion {
    pub fn new(escape: char) -> Self {
        Self { expander: Expander::new(escape), bytes_left: Cell::new(MAX_PLAN_BYTES) }
    }

    pub fn charge(&self, span: Span, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Error> {
        let bytes = texts.into_iter().map(|text| text.as_ref().len() + STRING_OVERHEAD).sum();
        let left = self.bytes_left.get().checked_sub(bytes).ok_or_else(|| {
            Error::new(
                span,
                format!("the Dockerfile expands to more than the limit of {} MiB", MAX_PLAN_BYTES >> 20),
            )
        })?;
        self.bytes_left.set(left);
        Ok(())
    }

    pub fn scope<'a>(&'a self, variables: &'a Environment) -> Scope<'a> {
        Scope { expansion: self, variables }
    }
}

/// The variables that one instruction sees.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    expansion: &'a Expansion,
    variables: &'a Environment,
}

impl Scope<'_> {
    pub fn text(self, text: &str, span: Span) -> Result<String, Error> {
        self.charged(self.expansion.expander.word(text, self.variables), span)
    }

    pub fn word(self, word: &Word) -> Result<String, Error> {
        self.text(&word.text, word.span)
    }

    pub fn words(self, word: &Word) -> Result<Vec<String>, Error> {
        let words = self.expansion.expander.words(&word.text, self.variables);
        let words = words.map_err(|error| Error::new(word.span, error.to_string()))?;
        self.expansion.charge(word.span, &words)?;
        Ok(words)
    }

    pub fn heredoc(self, body: &str, span: Span) -> Result<String, Error> {
        self.charged(self.expansion.expander.heredoc(body, self.variables), span)
    }

    /// A flag's value and span. A flag that expands to nothing counts as absent.
    pub fn flag(self, instruction: &Instruction, name: &str) -> Result<Option<Word>, Error> {
        let Some(flag) = instruction.flag(name) else { return Ok(None) };
        let text = self.text(&flag.value, flag.span)?;
        Ok((!text.is_empty()).then_some(Word { text, span: flag.span }))
    }

    fn charged(self, result: Result<String, ExpandError>, span: Span) -> Result<String, Error> {
        let text = result.map_err(|error| Error::new(span, error.to_string()))?;
        self.expansion.charge(span, [&text])?;
        Ok(text)
    }
}
