//! The one matcher behind wildcards, ignore rules and the pattern modifiers of variables.
//!
//! It follows every alternative at once, so a match costs at most the text's length times the pattern's.
//! A regex library does not fit: `?` must match one stray byte of a name that is not UTF-8, but no part of
//! a character, and the steps of a substitution are counted against a limit.

/// A character, or a byte that is not part of valid UTF-8.
pub(crate) type Unit = u32;

pub(crate) const SLASH: Unit = '/' as Unit;
const FIRST_RAW_BYTE: Unit = char::MAX as Unit + 1;

pub(crate) fn units(bytes: &[u8]) -> impl Iterator<Item = Unit> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let raw = chunk.invalid().iter().map(|byte| FIRST_RAW_BYTE + Unit::from(*byte));
        chunk.valid().chars().map(Unit::from).chain(raw)
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    Literal(char),
    /// `?` in a path.
    OneInName,
    /// `*` in a path.
    ManyInName,
    /// `?` in a variable's value.
    One,
    /// Any text, slashes included.
    Many,
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    /// Matches nothing, and makes the next two tokens optional.
    OptionalPair,
}

impl Token {
    fn accepts(&self, unit: Unit) -> bool {
        match self {
            Self::Literal(character) => Unit::from(*character) == unit,
            Self::OneInName | Self::ManyInName => unit != SLASH,
            Self::One | Self::Many => true,
            Self::Class { negated, ranges } => {
                ranges.iter().any(|(low, high)| (Unit::from(*low)..=Unit::from(*high)).contains(&unit))
                    != *negated
            }
            Self::OptionalPair => false,
        }
    }

    fn repeats(&self) -> bool {
        matches!(self, Self::Many | Self::ManyInName)
    }
}

/// A match in progress: which tokens could come next.
pub(crate) struct Matcher<'a> {
    tokens: &'a [Token],
    /// One for each token, and a last one for the end of the pattern.
    active: Vec<bool>,
}

impl<'a> Matcher<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        let mut matcher = Self { tokens, active: vec![false; tokens.len() + 1] };
        matcher.active[0] = true;
        matcher.skip_optional_tokens();
        matcher
    }

    /// Consumes one unit. False means that no continuation of the text can match.
    pub fn advance(&mut self, unit: Unit) -> bool {
        let mut alive = false;
        self.active[self.tokens.len()] = false;
        for (index, token) in self.tokens.iter().enumerate().rev() {
            if std::mem::take(&mut self.active[index]) && token.accepts(unit) {
                self.active[index + usize::from(!token.repeats())] = true;
                alive = true;
            }
        }
        self.skip_optional_tokens();
        alive
    }

    /// Whether the text so far matches the whole pattern.
    pub fn is_match(&self) -> bool {
        self.active[self.tokens.len()]
    }

    fn skip_optional_tokens(&mut self) {
        for (index, token) in self.tokens.iter().enumerate() {
            if !self.active[index] {
                continue;
            }
            if token.repeats() || *token == Token::OptionalPair {
                self.active[index + 1] = true;
            }
            if let (Token::OptionalPair, Some(after)) = (token, self.active.get_mut(index + 3)) {
                *after = true;
            }
        }
    }
}
