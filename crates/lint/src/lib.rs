//! What a Dockerfile and its context cost on Docker, found without building.
//!
//! `follow` plays the plan's steps on a model of the filesystem, filled from the real context. `checks`
//! turn what each step touched into [`Finding`]s, and `fix` attaches rewrites that keep the image the same.
//! [`summarize`] and [`why`] describe a context on its own.

mod checks;
mod cost;
mod error;
mod finding;
mod fix;
mod follow;
mod lint;
pub mod report;
mod rules;
mod shell;
mod summary;
mod suppress;
mod walk;

pub use cost::{Cost, Level};
pub use error::LintError;
pub use finding::{Edit, Finding};
pub use lint::{Fixed, fix, lint};
pub use rules::Rule;
pub use summary::{Part, Reason, Summary, summarize, why};
