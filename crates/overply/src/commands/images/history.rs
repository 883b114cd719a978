//! `overply history`.

use overply_image::{Digest, Platform};
use overply_store::{Layer, StoreImage};
use overply_text::{Bytes, shortened};
use serde::Serialize;

use super::style::Style;
use crate::app::App;
use crate::commands::times;
use crate::failure::Failure;
use crate::output::{self, Table};

const COMMAND_WIDTH: usize = 45;

/// Show the steps that made an image, the newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply history --no-trunc app")]
pub struct History {
    /// A name or an ID
    image: String,

    /// Which of the name's images [default: the host's]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// Print sizes and times for people; =false gives bytes and dates
    #[arg(short = 'H', long, default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    human: bool,

    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Step {
    created: Option<String>,
    created_by: String,
    comment: String,
    /// The diff ID, unless the step changed only the configuration.
    layer: Option<Digest>,
    size: u64,
}

impl History {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let image = app.images()?.find_one(&self.image, self.platform.as_ref())?;
        let steps = steps(&image);
        if self.style.json {
            return output::json(&steps);
        }
        // As in Docker, only the last step is an image.
        let id = self.style.id(image.id());
        let ids = std::iter::once(id).chain(std::iter::repeat("<missing>".to_owned()));
        if self.style.quiet {
            return ids.take(steps.len()).try_for_each(output::line);
        }
        let mut table = Table::new(&["IMAGE", "CREATED", "CREATED BY", ">SIZE", "COMMENT"]);
        for (id, step) in ids.zip(steps) {
            let (created, size) = if self.human {
                (times::age(step.created.as_deref()), Bytes(step.size).to_string())
            } else {
                (step.created.unwrap_or_default(), step.size.to_string())
            };
            let command = if self.style.no_trunc { step.created_by } else { abridge(&step.created_by) };
            table.row([id, created, command, size, step.comment]);
        }
        output::line(table)
    }
}

/// Layers that the history does not account for get a step without a description.
fn steps(image: &StoreImage) -> Vec<Step> {
    let step = |entry: &overply_image::History, layer: Option<&Layer>| Step {
        created: entry.created.clone(),
        created_by: entry.created_by.clone(),
        comment: entry.comment.clone(),
        layer: layer.map(|layer| layer.diff_id),
        size: layer.map_or(0, Layer::size),
    };
    let (mut layers, mut steps) = (image.layers.iter(), Vec::new());
    for entry in &image.config.history {
        steps.push(step(entry, if entry.empty_layer { None } else { layers.next() }));
    }
    steps.extend(layers.map(|layer| step(&overply_image::History::default(), Some(layer))));
    steps.reverse();
    steps
}

fn abridge(command: &str) -> String {
    shortened(&command.split_whitespace().collect::<Vec<_>>().join(" "), COMMAND_WIDTH).into()
}
