//! `overply doctor --docker`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use overply_explain::docker::{Report, Timings, examine};
use overply_registry::Daemon;
use overply_text::{Bytes, Count, Printable};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use crate::failure::Failure;
use crate::output::{self, COLUMNS, Table};

const INTERRUPTED: u8 = 130;

pub fn run(file_bytes: u64, as_json: bool) -> Result<(), Failure> {
    let daemon = Daemon::from_env()?;
    daemon.ping()?;
    // The first signal lets the container and the image be removed, and the second does not wait.
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        flag::register_conditional_shutdown(signal, INTERRUPTED.into(), stop.clone())?;
        flag::register(signal, stop.clone())?;
    }
    output::status("Measuring in a throwaway container");
    let report = examine(&daemon, file_bytes, &stop);
    if stop.load(Ordering::Relaxed) {
        return Err(Failure::new("interrupted").exit_code(INTERRUPTED));
    }
    if as_json { output::json(&report?) } else { output::line(render(&report?)) }
}

fn render(report: &Report) -> String {
    let heading = format!("Docker {} with {} in {}", report.version, report.driver, report.data_root);
    let mut parts = vec![Printable(&heading).to_string(), table(report).to_string()];
    if !report.causes.is_empty() {
        let causes: Vec<String> = report.causes.iter().map(|cause| wrapped("- ", &cause.effect)).collect();
        parts.push(format!("Causes:\n{}", causes.join("\n")));
    }
    for (remedy, number) in report.remedies.iter().zip(1..) {
        let mut lines = vec![wrapped(&format!("{number}. "), remedy.gain)];
        lines.extend(remedy.commands.iter().map(|command| format!("     {command}")));
        lines.push(wrapped("   ", &format!("Price: {}", remedy.price)));
        parts.push(format!("{}{}", if number == 1 { "Remedies:\n" } else { "" }, lines.join("\n")));
    }
    parts.join("\n\n")
}

fn table(report: &Report) -> Table {
    let mut table = Table::new(&["", ">in the image", ">in a volume"]);
    let mut row = |label: String, time: fn(&Timings) -> f64| {
        let cells =
            [&report.layers, &report.volume].map(|timings| format!("{:.2} ms", time(timings) * 1000.0));
        table.row([label].into_iter().chain(cells));
    };
    let files = Count(report.tree_files);
    row("create the container".into(), |timings| timings.create);
    row(format!("mv of a directory of {files} files"), |timings| timings.mv);
    row(format!("chown -R of {files} files"), |timings| timings.chown);
    row(format!("first write to {}", Bytes(report.file_bytes)), |timings| timings.first_write);
    table
}

/// A paragraph with `marker` in its margin.
fn wrapped(marker: &str, text: &str) -> String {
    let margin = " ".repeat(marker.len());
    let options = textwrap::Options::new(COLUMNS).initial_indent(marker).subsequent_indent(&margin);
    textwrap::fill(&Printable(text).to_string(), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}
