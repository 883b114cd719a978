//! A container's report for a terminal.

use overply_explain::container::{CopiedFile, Report, Volume};
use overply_text::{Bytes, Printable, counted};

use crate::output::Table;

const MAX_FILES: usize = 20;

pub fn render(report: &Report) -> String {
    let mut parts = vec![format!(
        "{}: {} copied up from the image, taking {} of disk for {} of changes.\n{}, taking {}.",
        Printable(&report.container),
        counted(report.copied.len() as u64, "file"),
        Bytes(report.copied_disk_bytes),
        Bytes(report.changed_bytes),
        counted(report.new_files, "new file"),
        Bytes(report.new_disk_bytes),
    )];
    let (shown, rest) = report.copied.split_at(report.copied.len().min(MAX_FILES));
    if !shown.is_empty() {
        parts.push(files(shown).to_string());
    }
    if !rest.is_empty() {
        let bytes = Bytes(rest.iter().map(|file| file.disk_bytes).sum());
        parts.push(format!(
            "{bytes} more in {}; --json lists all.",
            counted(rest.len() as u64, "smaller file")
        ));
    }
    if !report.volumes.is_empty() {
        let options: Vec<String> = report.volumes.iter().map(option).collect();
        parts.push(format!(
            "Fix: A volume is filled from the image once, and is written in place from then on.\n{}",
            options.join("\n")
        ));
    }
    parts.join("\n\n")
}

fn files(copied: &[CopiedFile]) -> Table {
    let mut table = Table::new(&[">DISK", ">CHANGED", "HOW", "PATH"]);
    for file in copied {
        let changed = file.changed_bytes.map_or("?".to_owned(), |bytes| Bytes(bytes).to_string());
        table.row([Bytes(file.disk_bytes).to_string(), changed, file.change.to_string(), file.path.clone()]);
    }
    table
}

/// The path is the container's choice, and the line is made to be pasted into a shell.
fn option(volume: &Volume) -> String {
    let is_plain = volume.option.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/:._-".contains(&byte));
    let word =
        if is_plain { volume.option.clone() } else { format!("'{}'", volume.option.replace('\'', r"'\''")) };
    format!("  -v {}  # {}, {}", Printable(&word), counted(volume.files, "file"), Bytes(volume.disk_bytes))
}
