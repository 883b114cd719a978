//! The table of `overply doctor --measure`.

use std::time::Duration;

use overply_containers::measure::{Subject, Timings, measure, tree_files};
use overply_store::{Engine, Store, StoreError};
use overply_text::{Bytes, Count};
use serde_json::{Map, Value, json};

use crate::failure::Failure;
use crate::output::{self, Table};

struct Operation {
    key: &'static str,
    label: &'static str,
    time: fn(&Timings) -> Option<Duration>,
}

const OPERATIONS: [Operation; 11] = [
    Operation { key: "read", label: "read a byte of {large}", time: |t| Some(t.read_byte) },
    Operation { key: "first_append", label: "first append to {large}", time: |t| Some(t.first_append) },
    Operation { key: "later_append", label: "later append", time: |t| Some(t.later_append) },
    Operation { key: "chmod", label: "chmod of {large}", time: |t| Some(t.chmod) },
    Operation { key: "small_append", label: "first append to 1 kB", time: |t| Some(t.small_append) },
    Operation { key: "new_file_fsync", label: "new file with fsync", time: |t| Some(t.new_file_fsync) },
    Operation { key: "rename_directory", label: "rename a directory", time: |t| t.rename_directory },
    Operation { key: "mv", label: "mv of {tree}", time: |t| Some(t.move_tree) },
    Operation { key: "cp", label: "cp -R of {tree}", time: |t| Some(t.copy_tree) },
    Operation { key: "sequential_write", label: "sequential write", time: |t| Some(t.sequential_write) },
    Operation { key: "sequential_read", label: "sequential read", time: |t| Some(t.sequential_read) },
];

pub struct Measurements {
    size: u64,
    engine: Engine,
    /// `None` where the host cannot mount as Docker does.
    columns: Vec<(&'static str, Option<Timings>)>,
}

impl Measurements {
    pub fn take(store: &Store, engine: Engine, size: u64) -> Result<Self, Failure> {
        let mut columns = Vec::new();
        for (name, subject) in
            [("classic", Subject::Classic), ("default", Subject::Store), ("volume", Subject::Volume)]
        {
            output::status(format_args!("Measuring {name}"));
            match measure(store, subject, size) {
                Err(overply_containers::Error::Store(error @ StoreError::EngineUnavailable { .. })) => {
                    output::status(error);
                    columns.push((name, None));
                }
                timings => columns.push((name, Some(timings?))),
            }
        }
        Ok(Self { size, engine, columns })
    }

    pub fn json(&self) -> Value {
        let seconds = |timings: &Timings| -> Map<String, Value> {
            let pair =
                |op: &Operation| (op.key.into(), json!((op.time)(timings).map(|time| time.as_secs_f64())));
            OPERATIONS.iter().map(pair).collect()
        };
        let mut report = json!({ "file_bytes": self.size, "tree_files": tree_files(self.size) });
        for (name, timings) in &self.columns {
            report[name] = json!(timings.as_ref().map(seconds));
        }
        report
    }

    pub fn table(&self) -> Table {
        let mut table = Table::new(&["", ">classic", &format!(">default ({})", self.engine), ">volume"]);
        let (large, tree) = (Bytes(self.size).to_string(), format!("{} files", Count(tree_files(self.size))));
        for operation in &OPERATIONS {
            let label = operation.label.replace("{large}", &large).replace("{tree}", &tree);
            let cell = |(_, timings): &(&str, Option<Timings>)| match timings.as_ref().map(operation.time) {
                None => "-".into(),
                Some(None) => "EXDEV".into(),
                Some(Some(time)) if operation.key.starts_with("sequential") => {
                    format!("{}/s", Bytes((self.size as f64 / time.as_secs_f64()) as u64))
                }
                Some(Some(time)) => format!("{:.2} ms", time.as_secs_f64() * 1000.0),
            };
            table.row([label].into_iter().chain(self.columns.iter().map(cell)));
        }
        table
    }
}

/// A bare number is in gigabytes.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "GiB" } else { "" };
    let size = format!("{text}{unit}").parse().ok().map(|Bytes(size)| size).filter(|size| *size >= 1_000_000);
    size.ok_or("expected gigabytes, such as 4, or a size of at least 1MB")
}
