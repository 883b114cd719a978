//! The pattern modifiers of `${name#pattern}`, `${name%pattern}` and `${name/pattern/replacement}`.

use std::cell::Cell;

use crate::ExpandError;
use crate::automaton::{Matcher, Token};
use crate::limits::MAX_EXPANSION_BYTES;

/// A pattern in which only `*` and `?` are special.
pub(crate) struct Pattern<'a> {
    tokens: Vec<Token>,
    steps_left: &'a Cell<usize>,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &str, steps_left: &'a Cell<usize>) -> Result<Self, ExpandError> {
        let mut tokens = Vec::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            tokens.push(match character {
                '*' => Token::Many,
                '?' => Token::One,
                '\\' => match characters.next() {
                    Some(escaped @ ('*' | '?' | '\\' | '}' | '/')) => Token::Literal(escaped),
                    _ => return Err(ExpandError::Pattern(text.to_owned())),
                },
                _ => Token::Literal(character),
            });
        }
        Ok(Self { tokens, steps_left })
    }

    pub fn trim_start(self, value: &str, longest: bool) -> Result<String, ExpandError> {
        let length = self.match_length(value.chars(), longest)?.unwrap_or(0);
        Ok(value.get(length..).unwrap_or_default().to_owned())
    }

    pub fn trim_end(mut self, value: &str, longest: bool) -> Result<String, ExpandError> {
        self.tokens.reverse();
        let length = self.match_length(value.chars().rev(), longest)?.unwrap_or(0);
        Ok(value.get(..value.len() - length).unwrap_or_default().to_owned())
    }

    pub fn replace(self, value: &str, replacement: &str, all: bool) -> Result<String, ExpandError> {
        let mut result = String::new();
        let mut rest = value;
        let mut just_matched = false;
        loop {
            // An empty match directly after another match does not count.
            let length = self.match_length(rest.chars(), true)?.filter(|length| *length > 0 || !just_matched);
            if let Some(length) = length {
                result.push_str(replacement);
                rest = rest.get(length..).unwrap_or_default();
                if !all {
                    return Ok(result + rest);
                }
            } else {
                let mut characters = rest.chars();
                let Some(character) = characters.next() else { return Ok(result) };
                result.push(character);
                rest = characters.as_str();
            }
            just_matched = length.is_some();
            if result.len() > MAX_EXPANSION_BYTES {
                return Err(ExpandError::TooLarge);
            }
        }
    }

    /// The bytes in the shortest or longest match at the start of `text`.
    fn match_length(
        &self,
        text: impl Iterator<Item = char>,
        longest: bool,
    ) -> Result<Option<usize>, ExpandError> {
        let mut matcher = Matcher::new(&self.tokens);
        let mut found = matcher.is_match().then_some(0);
        let mut length = 0;
        for character in text {
            let left =
                self.steps_left.get().checked_sub(self.tokens.len() + 1).ok_or(ExpandError::TooCostly)?;
            self.steps_left.set(left);
            if (found.is_some() && !longest) || !matcher.advance(character.into()) {
                break;
            }
            length += character.len_utf8();
            if matcher.is_match() {
                found = Some(length);
            }
        }
        Ok(found)
    }
}
