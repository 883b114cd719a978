//! The table of what each step cost.

use std::time::Duration;

use overply_builder::Built;
use overply_text::{Bytes, Count, counted, shortened};
use overply_tree::{Costs, Totals};

use super::task::{Task, seconds};
use crate::output::Table;

const STEP_WIDTH: usize = 46;

pub(super) fn render<'a>(tasks: impl Iterator<Item = &'a Task>, built: &Built, time: Duration) -> String {
    let mut table = Table::new(&["STEP", ">TIME", ">ADDED", ">MOVED", ">METADATA", ">COPIED UP", ">DELETED"]);
    for (task, outcome) in tasks.filter_map(|task| Some((task, task.outcome?))) {
        let time = if outcome.cached { "cached".to_owned() } else { seconds(outcome.time) };
        let Costs { added, moved, metadata_only, copied_up, deleted } = outcome.costs;
        let costs = [added, moved, metadata_only, copied_up, deleted].map(cell);
        table.row([shortened(&task.title(), STEP_WIDTH).into(), time].into_iter().chain(costs));
    }
    let mut text = format!("\n{table}\n\n");
    for image in &built.images {
        let (id, added) = (image.id.short(), Bytes(image.added_bytes));
        let layers = counted(image.layers as u64, "layer");
        text += &format!("Image {id} ({}): {layers}; this build adds {added} of files", image.platform);
        text += &match image.saved_bytes {
            0 => ".\n".to_owned(),
            saved => format!(", and left out {} that later steps hide.\n", Bytes(saved)),
        };
    }
    text + &format!("Built in {}.\n", seconds(time))
}

/// Entries and bytes.
fn cell(totals: Totals) -> String {
    if totals.entries == 0 {
        String::new()
    } else {
        format!("{} / {}", Count(totals.entries), Bytes(totals.bytes))
    }
}
