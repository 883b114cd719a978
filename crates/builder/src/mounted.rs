//! Which files a build is going to mount. All others may stay packed, or in the registry.

use std::collections::HashSet;

use overply_plan::{Input, Op, Plan};
use overply_store::Purpose;

/// The stages and images that some RUN step mounts, as a part of its root or by itself.
#[derive(Default)]
pub(crate) struct Mounted(HashSet<Input>);

impl Mounted {
    pub fn of(plan: &Plan) -> Self {
        let mut mounted = HashSet::new();
        for (index, stage) in plan.stages.iter().enumerate().rev() {
            let mut runs = stage.steps.iter().filter(|step| matches!(step.op, Op::Run(_))).peekable();
            if runs.peek().is_some() || mounted.contains(&Input::Stage(index)) {
                mounted.insert(stage.base.into());
            }
            mounted.extend(runs.flat_map(|step| step.op.inputs()));
        }
        Self(mounted)
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.0.iter().copied()
    }

    /// How many of the first steps of a stage have their parent mounted, by themselves or by a later step.
    pub fn steps(&self, plan: &Plan, stage: usize) -> usize {
        let last_run = plan.stages[stage].steps.iter().rposition(|step| matches!(step.op, Op::Run(_)));
        if self.0.contains(&Input::Stage(stage)) { usize::MAX } else { last_run.map_or(0, |last| last + 1) }
    }
}

/// What becomes of the files that a step starts from, and of those that it writes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Mounted,
    /// Another stage may copy from them.
    Read,
    /// They only go into the image.
    Exported,
}

impl Fate {
    pub fn purpose(self) -> Purpose {
        if self == Self::Mounted { Purpose::Mounting } else { Purpose::Reading }
    }
}
