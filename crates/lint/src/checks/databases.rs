//! Large databases that a container would copy at its first write.

use overply_dockerfile::{Span, path};
use overply_tree::ContentReader;

use crate::follow::File;
use crate::{Finding, Level, Rule};

const SQLITE_HEADER: &[u8] = b"SQLite format 3\0";
const ENDINGS: [&str; 8] =
    [".sqlite", ".sqlite3", ".duckdb", ".mv.db", ".ibd", "/ibdata1", ".wt", "/data.mdb"];
/// Databases in these directories are a package's data or a test's, which nothing writes to.
const NEVER_WRITTEN: [&str; 7] =
    ["node_modules", "site-packages", "vendor", "test", "tests", "testdata", "fixtures"];

/// `files` are the final image's regular files outside volumes, and `steps` the spans of all steps.
pub(crate) fn databases<'a>(
    files: impl Iterator<Item = (&'a str, &'a File)>,
    reader: &dyn ContentReader,
    steps: &[Span],
) -> Vec<Finding> {
    let is_database = |path: &str, file: &File| {
        let has_header = || file.head(reader, SQLITE_HEADER.len()).is_some_and(|head| head == SQLITE_HEADER);
        let is_hidden = |part: &str| part.starts_with('.') && part != path::file_name(path);
        file.cost().as_waste().is_some()
            && file.mode & 0o222 != 0
            && !path.split('/').any(|part| NEVER_WRITTEN.contains(&part) || is_hidden(part))
            && (ENDINGS.iter().any(|ending| path.ends_with(ending)) || has_header())
    };
    let finding = |(path, file): (&str, &File)| {
        let (rule, cost) = (Rule::DatabaseInImage, file.cost());
        let message = format!(
            "{path} is a database: each container on Docker copies {cost} when it opens it for writing"
        );
        let level = cost.as_delay().unwrap_or(Level::Note);
        Some(Finding::new(rule, level, *steps.get(file.step)?, message, rule.remedy()).costing(cost))
    };
    files.filter(|(path, file)| is_database(path, file)).filter_map(finding).collect()
}
