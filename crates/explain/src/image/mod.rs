//! Which of an image's bytes are live, which are dead, and why.
//!
//! `scan` hashes every file of every layer, `replay` stacks the layers to see what becomes of each
//! file, and `report` adds the fates up.

mod advice;
mod caches;
mod file;
mod limit;
mod replay;
mod report;
mod scan;
mod worst_paths;

use overply_image::Image;

pub use file::Cause;
pub(crate) use file::StoredFile;
pub use limit::WasteLimit;
pub use report::{Finding, LargeFile, LayerReport, Report, Totals};
pub use worst_paths::WorstPath;

use crate::Result;

/// A report, with the fate of every file behind it.
pub struct Analysis {
    pub report: Report,
    pub(crate) files: Vec<StoredFile>,
}

/// Reads every layer, in parallel, and verifies it. `name` is what the report calls the image.
pub fn analyse(image: &Image, name: &str) -> Result<Analysis> {
    let config = &image.config().config;
    let replayed = replay::replay(scan::scan(image)?, &[config.entrypoint.as_slice(), &config.cmd].concat());
    let report = report::report(image, name, &replayed);
    Ok(Analysis { report, files: replayed.files })
}
