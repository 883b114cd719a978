//! Quote removal and variable substitution.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use crate::ExpandError;
use crate::limits::{MAX_EXPANSION_BYTES, MAX_EXPANSION_DEPTH, MAX_PATTERN_STEPS};
use crate::substring::Pattern;

/// The variables in scope.
pub trait Variables {
    fn value(&self, name: &str) -> Option<&str>;
}

impl Variables for BTreeMap<String, String> {
    fn value(&self, name: &str) -> Option<&str> {
        self.get(name).map(String::as_str)
    }
}

/// Expands the words of one Dockerfile.
#[derive(Debug)]
pub struct Expander {
    escape: char,
    steps_left: Cell<usize>,
}

impl Expander {
    pub fn new(escape: char) -> Self {
        Self { escape, steps_left: Cell::new(MAX_PATTERN_STEPS) }
    }

    /// Expands `text` to one word, keeping its blanks.
    pub fn word(&self, text: &str, variables: &dyn Variables) -> Result<String, ExpandError> {
        Ok(self.lexer(text, variables).until(None, false)?.text)
    }

    /// Expands `text`, and splits the result at unquoted blanks.
    pub fn words(&self, text: &str, variables: &dyn Variables) -> Result<Vec<String>, ExpandError> {
        let Output { text, separators } = self.lexer(text, variables).until(None, false)?;
        let starts = std::iter::once(0).chain(separators.iter().copied());
        let ends = separators.iter().copied().chain([text.len()]);
        let words = starts.zip(ends).enumerate().filter_map(|(index, (start, end))| {
            let mut word = text.get(start..end)?.chars();
            if index > 0 {
                word.next();
            }
            Some(word.as_str().to_owned()).filter(|word| !word.is_empty())
        });
        Ok(words.collect())
    }

    /// Expands the body of a COPY heredoc, where quotes are plain text and a backslash always escapes.
    pub fn heredoc(&self, text: &str, variables: &dyn Variables) -> Result<String, ExpandError> {
        let mut lexer = Lexer { escape: '\\', has_quotes: false, ..self.lexer(text, variables) };
        Ok(lexer.until(None, false)?.text)
    }

    fn lexer<'a>(&'a self, text: &'a str, variables: &'a dyn Variables) -> Lexer<'a> {
        Lexer {
            input: text.chars().peekable(),
            variables,
            escape: self.escape,
            has_quotes: true,
            depth: 0,
            bytes_left: MAX_EXPANSION_BYTES,
            steps_left: &self.steps_left,
        }
    }
}

#[derive(Default)]
struct Output {
    text: String,
    /// The offsets of unquoted blanks.
    separators: Vec<usize>,
}

impl Output {
    fn push_unquoted(&mut self, character: char) {
        if character.is_whitespace() {
            self.separators.push(self.text.len());
        }
        self.text.push(character);
    }
}

struct Lexer<'a> {
    input: Peekable<Chars<'a>>,
    variables: &'a dyn Variables,
    escape: char,
    has_quotes: bool,
    depth: usize,
    bytes_left: usize,
    steps_left: &'a Cell<usize>,
}

impl<'a> Lexer<'a> {
    /// Expands up to and past `stop`. Patterns keep their escapes, which they read themselves.
    fn until(&mut self, stop: Option<char>, keep_escapes: bool) -> Result<Output, ExpandError> {
        let mut output = Output::default();
        while let Some(character) = self.input.next() {
            match character {
                _ if Some(character) == stop => return Ok(output),
                '$' => self.dollar()?.chars().for_each(|character| output.push_unquoted(character)),
                '\'' if self.has_quotes => self.single_quoted(&mut output.text)?,
                '"' if self.has_quotes => self.double_quoted(&mut output.text, keep_escapes)?,
                _ if character == self.escape => {
                    output.text.extend(keep_escapes.then_some(character));
                    output.text.extend(self.input.next());
                }
                _ => output.push_unquoted(character),
            }
        }
        stop.map_or(Ok(output), |stop| Err(ExpandError::Unclosed(stop)))
    }

    fn single_quoted(&mut self, output: &mut String) -> Result<(), ExpandError> {
        loop {
            match self.input.next().ok_or(ExpandError::Unclosed('\''))? {
                '\'' => return Ok(()),
                character => output.push(character),
            }
        }
    }

    fn double_quoted(&mut self, output: &mut String, keep_escapes: bool) -> Result<(), ExpandError> {
        let escape = self.escape;
        loop {
            match self.input.next().ok_or(ExpandError::Unclosed('"'))? {
                '"' => return Ok(()),
                '$' => output.push_str(&self.dollar()?),
                character if character == escape => {
                    output.extend(keep_escapes.then_some(escape));
                    output
                        .push(self.input.next_if(|next| ['"', '$', escape].contains(next)).unwrap_or(escape));
                }
                character => output.push(character),
            }
        }
    }

    fn dollar(&mut self) -> Result<String, ExpandError> {
        if self.input.next_if_eq(&'{').is_none() {
            let name = self.name();
            return Ok(if name.is_empty() { "$" } else { self.lookup(&name)?.unwrap_or_default() }.to_owned());
        }
        self.depth += 1;
        if self.depth > MAX_EXPANSION_DEPTH {
            return Err(ExpandError::TooDeep);
        }
        let value = self.braced()?;
        self.depth -= 1;
        Ok(value)
    }

    fn name(&mut self) -> String {
        if let Some(special) = self.input.next_if(|next| "@*#?-$!".contains(*next)) {
            return special.to_string();
        }
        let positional = self.input.peek().is_some_and(char::is_ascii_digit);
        let belongs =
            |c: &char| if positional { c.is_ascii_digit() } else { c.is_alphanumeric() || *c == '_' };
        std::iter::from_fn(|| self.input.next_if(belongs)).collect()
    }

    fn lookup(&mut self, name: &str) -> Result<Option<&'a str>, ExpandError> {
        let value = self.variables.value(name);
        self.spend(value.map_or(0, str::len))?;
        Ok(value)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), ExpandError> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(ExpandError::TooLarge)?;
        Ok(())
    }

    fn braced(&mut self) -> Result<String, ExpandError> {
        if matches!(self.input.peek(), Some('{' | '}' | ':')) {
            return Err(ExpandError::NoName);
        }
        let name = self.name();
        let value = self.lookup(&name)?;
        let colon = self.input.next_if_eq(&':').is_some();
        let modifier = self.input.next().ok_or(ExpandError::Unclosed('}'))?;
        match modifier {
            '}' if !colon => Ok(value.unwrap_or_default().to_owned()),
            '-' | '+' | '?' => {
                let word = self.until(Some('}'), false)?.text;
                match (modifier, value.filter(|value| !(colon && value.is_empty()))) {
                    ('+', Some(_)) | ('-', None) => Ok(word),
                    ('+', None) => Ok(String::new()),
                    (_, Some(value)) => Ok(value.to_owned()),
                    (_, None) => {
                        let default = if value.is_some() { "must not be empty" } else { "must be set" };
                        let message = if word.is_empty() { default.to_owned() } else { word };
                        Err(ExpandError::Required { name, message })
                    }
                }
            }
            '#' | '%' | '/' if !colon => self.edit(modifier, value.unwrap_or_default()),
            _ => Err(ExpandError::Modifier(format!("{}{modifier}", if colon { ":" } else { "" }))),
        }
    }

    fn edit(&mut self, modifier: char, value: &str) -> Result<String, ExpandError> {
        let doubled = self.input.next_if_eq(&modifier).is_some();
        let stop = if modifier == '/' { '/' } else { '}' };
        let pattern = Pattern::new(&self.until(Some(stop), true)?.text, self.steps_left)?;
        match modifier {
            '#' => pattern.trim_start(value, doubled),
            '%' => pattern.trim_end(value, doubled),
            _ => {
                let result = pattern.replace(value, &self.until(Some('}'), true)?.text, doubled)?;
                self.spend(result.len().saturating_sub(value.len()))?;
                Ok(result)
            }
        }
    }
}
