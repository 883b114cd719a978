//! The result of lowering.

use overply_dockerfile::Span;
use overply_image::{ImageConfig, Platform};

use crate::{Input, Op, SourceId};

#[derive(Clone, Debug)]
pub struct Plan {
    /// The stages that the target needs, each after its dependencies. The last is the target.
    pub stages: Vec<Stage>,
    /// `SOURCE_DATE_EPOCH`, in seconds.
    pub epoch: Option<i64>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    /// The name after `AS` in lower case, or `stage-N`.
    pub name: String,
    /// The FROM instruction.
    pub span: Span,
    /// The FROM instruction for progress, with its image expanded.
    pub text: String,
    /// The platform of the programs that RUN starts.
    pub platform: Platform,
    pub base: Base,
    pub steps: Vec<Step>,
    /// The configuration after the last step. Its history, layers and time are still the base image's.
    pub config: ImageConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Scratch,
    /// An index into [`Plan::stages`].
    Stage(usize),
    Source(SourceId),
}

#[derive(Clone, Debug)]
pub struct Step {
    /// The instruction, or the stage's FROM for an ONBUILD trigger.
    pub span: Span,
    /// The instruction on one line, for progress.
    pub text: String,
    /// The entry in the image's history. ONBUILD leaves none.
    pub created_by: Option<String>,
    pub op: Op,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub span: Option<Span>,
    pub message: String,
}

impl Stage {
    /// The indices of the stages that must be built first, in order and without repeats.
    pub fn dependencies(&self) -> Vec<usize> {
        let inputs = self.steps.iter().flat_map(|step| step.op.inputs()).chain([self.base.into()]);
        let stage = |input| if let Input::Stage(index) = input { Some(index) } else { None };
        let mut stages: Vec<usize> = inputs.filter_map(stage).collect();
        stages.sort_unstable();
        stages.dedup();
        stages
    }
}

impl From<Base> for Input {
    fn from(base: Base) -> Self {
        match base {
            Base::Scratch => Self::Scratch,
            Base::Stage(index) => Self::Stage(index),
            Base::Source(id) => Self::Source(id),
        }
    }
}

impl Plan {
    /// The stages whose layers are those of the image, from the last to the first.
    pub fn stages_of_target(&self) -> impl Iterator<Item = usize> {
        let below =
            |&index: &usize| if let Base::Stage(base) = self.stages[index].base { Some(base) } else { None };
        std::iter::successors(self.stages.len().checked_sub(1), below)
    }

    /// What the first of those starts from, unless that is nothing.
    pub fn base_of_target(&self) -> Option<SourceId> {
        if let Base::Source(id) = self.stages[self.stages_of_target().last()?].base { Some(id) } else { None }
    }
}
