//! An image's report for a terminal.

use overply_explain::image::{Cause, Finding, Report, Totals, WorstPath};
use overply_text::{Bytes, Printable, counted, shortened};

use crate::output::Table;

const MAX_FINDINGS: usize = 5;
const MAX_PATHS: usize = 5;
const INSTRUCTION_COLUMNS: usize = 60;

pub fn render(report: &Report) -> String {
    let mut parts = vec![summary(report), layers(report).to_string()];
    let (shown, rest) = report.findings.split_at(report.findings.len().min(MAX_FINDINGS));
    parts.extend(shown.iter().map(|finding| describe(finding, report)));
    if !rest.is_empty() {
        let bytes = Bytes(rest.iter().map(|finding| finding.bytes).sum());
        parts.push(format!(
            "{bytes} more in {}; --json lists all.",
            counted(rest.len() as u64, "other finding")
        ));
    }
    if !report.large_files.is_empty() {
        parts.push(large_files(report));
    }
    parts.join("\n\n")
}

fn summary(report: &Report) -> String {
    let totals = &report.totals;
    format!(
        "{} ({}): {}, {}\n{} of {} ({:.1}%) is dead weight.\n{} is hidden by later layers, and {} survives in caches and duplicates.",
        Printable(&report.image),
        report.platform,
        counted(report.layers.len() as u64, "layer"),
        counted(totals.files, "file"),
        Bytes(totals.dead_bytes),
        Bytes(totals.bytes),
        totals.dead_percent(),
        Bytes(totals.hidden_bytes),
        Bytes(totals.dead_bytes - totals.hidden_bytes),
    )
}

/// Only the causes that occur get a column.
fn layers(report: &Report) -> Table {
    let causes: Vec<Cause> = report
        .totals
        .dead_by_cause
        .iter()
        .filter(|(_, bytes)| **bytes > 0)
        .map(|(cause, _)| *cause)
        .collect();
    let named: Vec<String> = causes.iter().map(|cause| format!(">{cause}").to_uppercase()).collect();
    let mut headings = vec![">LAYER", ">SIZE", ">LIVE"];
    headings.extend(named.iter().map(String::as_str).chain(["INSTRUCTION"]));
    let mut table = Table::new(&headings);
    let mut row = |first: String, totals: &Totals, last: String| {
        let dead = causes.iter().map(|cause| totals.dead_by_cause[cause]);
        let sizes = [totals.bytes, totals.live_bytes].into_iter().chain(dead);
        let cells = sizes.map(|size| if size == 0 { "-".to_owned() } else { Bytes(size).to_string() });
        table.row([first].into_iter().chain(cells).chain([last]));
    };
    for layer in &report.layers {
        row(layer.layer.to_string(), &layer.totals, shorten(&layer.instruction));
    }
    row("all".to_owned(), &report.totals, String::new());
    table
}

fn shorten(instruction: &str) -> String {
    let line = instruction.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.is_empty() { "(no history)".to_owned() } else { shortened(&line, INSTRUCTION_COLUMNS).into() }
}

fn describe(finding: &Finding, report: &Report) -> String {
    let Finding { cause, layer, by_layer, ref fix, .. } = *finding;
    let instruction = shorten(&report.layers[by_layer - 1].instruction);
    let mut lines = vec![
        format!("{} {cause}: {} of layer {layer}", Bytes(finding.bytes), counted(finding.files, "file")),
        format!("  by layer {by_layer}: {}", Printable(&instruction)),
    ];
    lines.extend(finding.paths.iter().take(MAX_PATHS).map(|path| path_line(path, cause)));
    lines.push(format!("  Fix: {}", Printable(fix)));
    lines.join("\n")
}

fn path_line(path: &WorstPath, cause: Cause) -> String {
    let relation = if cause == Cause::Moved { "moved to" } else { "same as" };
    let files = (path.files > 1).then(|| counted(path.files, "file"));
    let twin = path.same_as.as_ref().map(|other| format!("{relation} {other}"));
    let notes: Vec<String> = files.into_iter().chain(twin).collect();
    let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
    format!("  {:>8}  {}{}", Bytes(path.bytes), Printable(&path.path), Printable(&notes))
}

fn large_files(report: &Report) -> String {
    let mut lines =
        vec!["Large files, each of which a container copies whole at its first write:".to_owned()];
    for file in report.large_files.iter().take(MAX_PATHS) {
        lines.push(format!("  {:>8}  {} (layer {})", Bytes(file.bytes), Printable(&file.path), file.layer));
    }
    lines.push("  Fix: Keep those that change in a volume.".to_owned());
    lines.join("\n")
}
