//! The table of what each step cost.

use std::time::Duration;

use overply_builder::Built;
use overply_text::{Bytes, Count, Printable, counted, shortened};
use overply_tree::{Costs, Totals};

use super::task::{Task, seconds};
use crate::output::{COLUMNS, Table};

/// What the other columns leave, with up to 99,999,999 entries.
const STEP_WIDTH: usize = COLUMNS - 41;

pub(super) fn render<'a>(tasks: impl Iterator<Item = &'a Task>, built: &Built, time: Duration) -> String {
    let mut table = Table::new(&["STEP", ">TIME", "CHANGE", ">ENTRIES", ">SIZE"]);
    for (task, outcome) in tasks.filter_map(|task| Some((task, task.outcome?))) {
        let time = match outcome.cached {
            true if task.is_reused => "reused".to_owned(),
            true => "cached".to_owned(),
            false => seconds(outcome.time),
        };
        let title = Printable(&task.title()).to_string();
        // The step stands only in its first row.
        let mut step = Some([shortened(&title, STEP_WIDTH).into(), time]);
        for (change, totals) in changes(outcome.costs).into_iter().filter(|(_, totals)| totals.entries > 0) {
            let cells =
                [change.to_owned(), Count(totals.entries).to_string(), Bytes(totals.bytes).to_string()];
            table.row(step.take().unwrap_or_default().into_iter().chain(cells));
        }
        step.into_iter().for_each(|cells| table.row(cells));
    }
    let mut text = format!("\n{table}\n\n");
    for image in &built.images {
        let (id, added) = (image.id.short(), Bytes(image.added_bytes));
        let layers = counted(image.layers as u64, "layer");
        text += &format!("Image {id} ({}): {layers}.\nThis build adds {added} of files", image.platform);
        text += &match image.saved_bytes {
            0 => ".\n".to_owned(),
            saved => format!(", and left out {} that later steps hide.\n", Bytes(saved)),
        };
    }
    text + &format!("Built in {}.\n", seconds(time))
}

fn changes(costs: Costs) -> [(&'static str, Totals); 5] {
    let Costs { added, moved, metadata_only, copied_up, deleted } = costs;
    [
        ("added", added),
        ("moved", moved),
        ("metadata", metadata_only),
        ("copied up", copied_up),
        ("deleted", deleted),
    ]
}
