//! What the checks of package managers share.

use overply_plan::RunOp;

use crate::follow::{Call, Surroundings, Trace};
use crate::{Cost, Finding, Level, Rule};

/// One RUN of a stage that is shipped.
pub(crate) struct ShippedRun<'a> {
    pub trace: &'a Trace,
    pub run: &'a RunOp,
    pub around: Surroundings<'a>,
    pub source: &'a str,
    /// The image's entrypoint and command.
    pub start: &'a [String],
}

/// `call` removes `what`, which `line` put into an earlier layer.
pub(super) fn too_late(call: &Call, what: &str, line: usize) -> Finding {
    let command = if call.manager().is_some() { call.title() } else { call.program.clone() };
    let message = format!(
        "this {command}{} hides {what}, but the layer of line {line} keeps the bytes in the image",
        call.place.in_script()
    );
    let help = "do it in that RUN, together with the steps between them, or move those steps to a stage of their own";
    Finding::new(Rule::DeleteAcrossLayers, Level::Warning, call.place.span, message, help)
        .costing(Cost { unmeasured: true, ..Cost::default() })
}
