//! The image's history, time and list of layers.

use jiff::Timestamp;
use overply_image::{History, ImageConfig};
use overply_store::Layer;

use crate::state::Finished;

/// Times are those of the steps' executions, so a cached build gives the very same image.
pub(super) fn complete(finished: &Finished, own_layers: &[Layer]) -> ImageConfig {
    let (mut config, target) = (finished.config.clone(), &finished.target);
    // Tools pair history with layers, so a base image that has none gets one entry for each.
    let unexplained = config.rootfs.diff_ids.len().saturating_sub(config.layer_history().count());
    config.history.extend(std::iter::repeat_n(History::default(), unexplained));
    config.rootfs.diff_ids.extend(own_layers.iter().map(|layer| layer.diff_id));

    let fixed = finished.epoch.and_then(|seconds| Timestamp::from_second(seconds).ok());
    let steps = &target.state.steps;
    let mut times =
        steps.iter().map(|step| fixed.or(Timestamp::from_millisecond(step.execution.finished).ok()));
    let first = times.clone().next().flatten().or(fixed);
    config.created = first.map(|time| time.to_string()).or(config.created);
    // Squashing leaves only the last step a layer.
    let mut without_layer = steps.len() - own_layers.len();
    for (created_by, is_step) in &target.history {
        let mut empty_layer = true;
        if *is_step {
            config.created = times.next().flatten().map(|time| time.to_string());
            empty_layer = without_layer > 0;
            without_layer = without_layer.saturating_sub(1);
        }
        config.history.push(History {
            created: config.created.clone(),
            created_by: created_by.clone(),
            comment: "overply".into(),
            empty_layer,
            ..History::default()
        });
    }
    config
}
