//! `--reuse-steps`: skipping a RUN on a new parent, when nothing that it read has changed.
//!
//! A step that runs leaves a *trace*: what it observed, and its snapshots. Traces are filed under the step without
//! its parent. A result that is replayed from one gets a key of its own and a new execution, so a build that does
//! not reuse steps finds neither it nor any step that follows it.

mod compare;
mod recorder;
mod replay;

pub(crate) use self::recorder::Recorder;
pub(crate) use self::replay::{Reading, replay};
