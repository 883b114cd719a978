//! Lowers a parsed Dockerfile to the steps that build it, without any I/O.
//!
//! [`plan`] chooses the reachable stages, runs ONBUILD triggers, expands every word and computes each
//! stage's configuration. What is left for a builder is to execute the [`Op`]s. The outside world comes in
//! through a [`Resolver`].

mod args;
mod checks;
mod copy;
mod credentials;
mod environment;
mod expose;
mod git;
mod graph;
mod healthcheck;
mod lower;
mod mount;
mod names;
mod op;
mod options;
mod plan;
mod run;
mod scope;
mod settings;
mod step;

pub use checks::{Violation, check};
pub use git::{GitUrl, GitUrlError};
pub use graph::plan;
pub use healthcheck::parse_duration;
pub use op::{
    BindMount, CacheMount, CopyOp, CopySource, Input, Mount, MountOwner, Network, Op, RunOp, Script,
    SecretMount, Sharing, SourceId, SshMount, TmpfsMount,
};
pub use options::{EmptyImages, Options, PlanError, ResolveError, Resolved, Resolver};
pub use plan::{Base, Plan, Stage, Step, Warning};
