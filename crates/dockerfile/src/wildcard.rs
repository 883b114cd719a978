//! Go's `filepath.Match`, which COPY and ADD use for their sources.

use std::iter::Peekable;
use std::str::Chars;

use crate::automaton::{Matcher, Token, units};
use crate::limits::MAX_PATTERN_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("it ends in a backslash")]
    TrailingBackslash,
    #[error("a `[...]` class is empty, unclosed or has a stray `-`")]
    Class,
    #[error("it is longer than the limit of {MAX_PATTERN_BYTES} bytes")]
    TooLong,
    #[error("`!` needs a pattern after it")]
    LoneException,
}

/// Whether a source has an unescaped `*`, `?` or `[`. Any other source is a literal name.
pub fn has_wildcard(text: &str) -> bool {
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '*' | '?' | '[' => return true,
            _ => {}
        }
    }
    false
}

/// A pattern with `*`, `?`, `[a-z]`, `[^a-z]` and backslash escapes. `*` and `?` never match a slash.
#[derive(Clone, Debug)]
pub struct Wildcard {
    tokens: Vec<Token>,
}

impl Wildcard {
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        tokens(pattern).map(|tokens| Self { tokens })
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        let mut matcher = Matcher::new(&self.tokens);
        units(name).all(|unit| matcher.advance(unit)) && matcher.is_match()
    }
}

pub(crate) fn tokens(pattern: &str) -> Result<Vec<Token>, PatternError> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(PatternError::TooLong);
    }
    let mut tokens = Vec::new();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        tokens.push(match character {
            '*' => Token::ManyInName,
            '?' => Token::OneInName,
            '[' => class(&mut characters).ok_or(PatternError::Class)?,
            '\\' => Token::Literal(characters.next().ok_or(PatternError::TrailingBackslash)?),
            _ => Token::Literal(character),
        });
    }
    Ok(tokens)
}

fn class(characters: &mut Peekable<Chars<'_>>) -> Option<Token> {
    let member = |characters: &mut Peekable<Chars<'_>>| match characters.next()? {
        '-' | ']' => None,
        '\\' => characters.next(),
        character => Some(character),
    };
    let negated = characters.next_if_eq(&'^').is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || characters.next_if_eq(&']').is_none() {
        let low = member(characters)?;
        let high = if characters.next_if_eq(&'-').is_some() { member(characters)? } else { low };
        ranges.push((low, high));
    }
    Some(Token::Class { negated, ranges })
}
