//! Why lint could not run.

use overply_plan::PlanError;
use overply_tree::TreeError;

#[derive(Debug, thiserror::Error)]
pub enum LintError {
    #[error(transparent)]
    Dockerfile(#[from] PlanError),
    #[error(transparent)]
    Context(#[from] TreeError),
}
