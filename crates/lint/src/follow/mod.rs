//! Following files through COPY and RUN.
//!
//! The model holds only what is known: files from the context and heredocs, and markers for what well-known
//! tools install. Anything else, the base image included, is absent from it and so raises no alarm.

mod call;
mod copy;
mod files;
mod find;
mod heredocs;
mod operations;
mod packages;
mod place;
mod session;
mod tools;

pub(crate) use call::Call;
pub(crate) use copy::{ContextFiles, copy, copy_built};
pub(crate) use files::{File, Files, Kind, ancestors, child, is_usual_directory, is_within, parent};
pub(crate) use heredocs::argv_to_follow;
pub(crate) use packages::Surroundings;
pub(crate) use place::{Place, Script};
pub(crate) use session::{Action, Session, Touch, Trace, is_shell, mount_target};
