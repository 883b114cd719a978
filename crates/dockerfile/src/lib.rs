//! The Dockerfile language as BuildKit reads it, without any I/O.
//!
//! [`parse`] gives a syntax tree whose spans are byte ranges of the original text. Words in the tree are
//! still raw; [`Expander`] removes their quotes and substitutes variables. [`Ignore`], [`Wildcard`] and
//! [`Chmod`] are the small languages of `.dockerignore`, COPY sources and `--chmod`.

mod arguments;
mod automaton;
mod chmod;
mod error;
mod expand;
mod flags;
mod heredoc;
mod ignore;
mod invisible;
pub mod limits;
mod lines;
mod parse;
pub mod path;
mod span;
mod substring;
mod syntax;
mod wildcard;
mod words;

pub use chmod::{Chmod, ChmodAction, ChmodError};
pub use error::{Error, ExpandError, did_you_mean};
pub use expand::{Expander, Variables};
pub use ignore::{Ignore, IgnoreError, IgnoreRule, Verdict};
pub use invisible::describe_invisible;
pub use lines::decode;
pub use parse::{parse, parse_trigger};
pub use span::{Span, Word};
pub use syntax::{
    Arg, Command, CommandLine, CopyArgs, CopySource, Dockerfile, Flag, Heredoc, Instruction, Keyword, Pair,
    Stage,
};
pub use wildcard::{PatternError, Wildcard, has_wildcard};
