//! `.dockerignore` and `COPY --exclude`.
//!
//! Paths are relative to the root of the context (or of the copied source), with no leading, trailing or
//! repeated slash. A rule applies to a path if it matches the path or an ancestor, and the last rule that
//! applies decides.

use memchr::memmem::Finder;

use crate::automaton::{Matcher, SLASH, Token, units};
use crate::limits::{MAX_FILE_BYTES, MAX_IGNORE_RULES};
use crate::lines::has_only_carriage_returns;
use crate::{PatternError, path, wildcard};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IgnoreError {
    #[error("line {line}: invalid pattern `{pattern}`: {cause}")]
    Pattern { line: usize, pattern: String, cause: PatternError },
    #[error("it is past the limit of {} MiB or {MAX_IGNORE_RULES} patterns", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("it is UTF-16; save it as UTF-8")]
    Utf16,
    #[error("its lines end in carriage returns alone; save it with LF or CRLF line ends")]
    CarriageReturns,
}

/// What a directory walker does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Included,
    /// Excluded, with everything beneath it.
    Excluded,
    /// Excluded, but an exception may match beneath it. A directory is then walked, and kept if it ends up
    /// holding something.
    ExcludedUnlessRescued,
}

#[derive(Clone, Debug)]
pub struct IgnoreRule {
    /// From 1; the position in the list for [`Ignore::from_patterns`].
    pub line: usize,
    /// As written, with its `!`.
    pub text: String,
    pub is_exception: bool,
    tokens: Vec<Token>,
    /// Text that every match starts with, and text that it contains. They reject most paths cheaply.
    prefix: String,
    longest_literal: Finder<'static>,
}

/// A list of ignore rules. The default excludes nothing.
#[derive(Clone, Debug, Default)]
pub struct Ignore {
    rules: Vec<IgnoreRule>,
}

impl Ignore {
    /// Reads the contents of an ignore file.
    pub fn parse(bytes: &[u8]) -> Result<Self, IgnoreError> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(IgnoreError::TooLarge);
        }
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err(IgnoreError::Utf16);
        }
        if has_only_carriage_returns(bytes) {
            return Err(IgnoreError::CarriageReturns);
        }
        let text = String::from_utf8_lossy(bytes);
        let lines = text.trim_start_matches('\u{feff}').lines();
        Self::from_patterns(lines.map(|line| if line.starts_with('#') { "" } else { line }))
    }

    pub fn from_patterns(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, IgnoreError> {
        let mut rules = Vec::new();
        for (line, pattern) in (1..).zip(patterns) {
            let text = pattern.as_ref().trim();
            if text.is_empty() {
                continue;
            }
            if rules.len() >= MAX_IGNORE_RULES {
                return Err(IgnoreError::TooLarge);
            }
            let invalid = |cause| IgnoreError::Pattern {
                line,
                pattern: overply_text::shortened(text, 200).into(),
                cause,
            };
            rules.push(IgnoreRule::new(line, text).map_err(invalid)?);
        }
        Ok(Self { rules })
    }

    /// Each rule as it was written.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(|rule| rule.text.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The rule that excludes or rescues `path`, if any applies.
    pub fn deciding_rule(&self, path: &[u8]) -> Option<&IgnoreRule> {
        self.rules.iter().rev().find(|rule| rule.applies_to(path))
    }

    pub fn is_excluded(&self, path: &[u8]) -> bool {
        self.deciding_rule(path).is_some_and(|rule| !rule.is_exception)
    }

    pub fn verdict(&self, path: &[u8]) -> Verdict {
        let Some(decider) = self.deciding_rule(path).filter(|rule| !rule.is_exception) else {
            return Verdict::Included;
        };
        // The decider applies to everything beneath too, so only a later exception can overrule it.
        let mut later = self.rules.iter().rev().take_while(|rule| rule.line > decider.line);
        if later.any(|rule| rule.is_exception && rule.may_match_beneath(path)) {
            Verdict::ExcludedUnlessRescued
        } else {
            Verdict::Excluded
        }
    }
}

impl IgnoreRule {
    fn new(line: usize, text: &str) -> Result<Self, PatternError> {
        let exception = text.strip_prefix('!').map(str::trim_start);
        if exception == Some("") {
            return Err(PatternError::LoneException);
        }
        let cleaned = path::clean(exception.unwrap_or(text));
        let pattern = cleaned.strip_prefix('/').filter(|rest| !rest.is_empty()).unwrap_or(&cleaned);
        let tokens = with_double_stars(&wildcard::tokens(pattern)?);
        let literals = literal_runs(&tokens);
        let longest = literals.iter().max_by_key(|run| run.len()).map_or("", String::as_str);
        Ok(Self {
            line,
            text: text.to_owned(),
            is_exception: exception.is_some(),
            prefix: literals.first().cloned().unwrap_or_default(),
            longest_literal: Finder::new(longest).into_owned(),
            tokens,
        })
    }

    /// Whether the pattern matches `path` or one of its ancestors.
    pub fn applies_to(&self, path: &[u8]) -> bool {
        if path.is_empty() || !path.starts_with(self.prefix.as_bytes()) {
            return false;
        }
        if self.longest_literal.find(path).is_none() {
            return false;
        }
        let mut matcher = Matcher::new(&self.tokens);
        for unit in units(path) {
            if unit == SLASH && matcher.is_match() {
                return true;
            }
            if !matcher.advance(unit) {
                return false;
            }
        }
        matcher.is_match()
    }

    fn may_match_beneath(&self, directory: &[u8]) -> bool {
        let mut matcher = Matcher::new(&self.tokens);
        units(directory).chain([SLASH]).all(|unit| matcher.advance(unit))
    }
}

/// Gives `**` its three meanings: anything at the end, a suffix test at the start, else whole directories.
fn with_double_stars(mut rest: &[Token]) -> Vec<Token> {
    const SEPARATOR: Token = Token::Literal('/');
    let mut tokens = Vec::new();
    while let Some((first, tail)) = rest.split_first() {
        let [Token::ManyInName, Token::ManyInName, after @ ..] = rest else {
            tokens.push(first.clone());
            rest = tail;
            continue;
        };
        let is_suffix_test = tokens.is_empty()
            && after.first() != Some(&SEPARATOR)
            && after.iter().all(|token| matches!(token, Token::Literal(_)));
        rest = after.strip_prefix(&[SEPARATOR]).unwrap_or(after);
        if rest.is_empty() || is_suffix_test {
            tokens.push(Token::Many);
        } else {
            tokens.extend([Token::OptionalPair, Token::Many, SEPARATOR]);
        }
    }
    tokens
}

/// The stretches of plain text that every match contains. The first is empty if a wildcard comes first.
fn literal_runs(tokens: &[Token]) -> Vec<String> {
    let (mut runs, mut run) = (Vec::new(), String::new());
    let mut tokens = tokens.iter();
    while let Some(token) = tokens.next() {
        match token {
            Token::Literal(character) => run.push(*character),
            _ => runs.push(std::mem::take(&mut run)),
        }
        if *token == Token::OptionalPair {
            tokens.nth(1);
        }
    }
    runs.push(run);
    runs
}
