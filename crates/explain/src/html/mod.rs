//! An image's report as one page that needs nothing else.
//!
//! Text from the image enters the page only as JSON, and the script puts it only into text nodes.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use overply_image::Digest;
use serde::Serialize;

use crate::image::{Analysis, Report, StoredFile};
use crate::paths::ancestors;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("treemap.js"), include_str!("page.js"));

/// Columns, which are smaller and quicker to load than an object per file.
#[derive(Serialize)]
struct Data<'a> {
    report: &'a Report,
    /// Directory 0 is the root, and a parent precedes its children.
    directories: Names,
    files: Names,
    size: Vec<u64>,
    layer: Vec<u32>,
    /// 0 for live, then the causes in their order.
    fate: Vec<u8>,
}

#[derive(Default, Serialize)]
struct Names {
    parent: Vec<usize>,
    /// Joined by slashes, which no name contains.
    names: String,
}

impl Names {
    fn push(&mut self, parent: usize, path: &[u8]) -> usize {
        if !self.parent.is_empty() {
            self.names.push('/');
        }
        self.names += &String::from_utf8_lossy(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
        self.parent.push(parent);
        self.parent.len() - 1
    }
}

pub fn render_html(analysis: &Analysis) -> String {
    let shown = || analysis.files.iter().filter(|file| file.size > 0);
    let (mut directories, mut files, mut known) = (Names::default(), Names::default(), HashMap::new());
    directories.push(0, b"");
    for file in shown() {
        let parent = ancestors(&file.path)
            .fold(0, |parent, path| *known.entry(path).or_insert_with(|| directories.push(parent, path)));
        files.push(parent, file.path.as_bytes());
    }
    let fate = |file: &StoredFile| file.death.map_or(0, |death| death.cause as u8 + 1);
    let data = Data {
        report: &analysis.report,
        directories,
        files,
        size: shown().map(|file| file.size).collect(),
        layer: shown().map(|file| file.layer + 1).collect(),
        fate: shown().map(fate).collect(),
    };
    // Serialising fails only for maps whose keys are not strings. `<` could end the script element.
    let json = serde_json::to_string(&data).unwrap_or_default().replace('<', "\\u003c");
    let script_hash = BASE64_STANDARD.encode(Digest::of(SCRIPT.as_bytes()).as_bytes());
    // The data goes in last, so that nothing in it is taken for a placeholder.
    PAGE.replace("{{script-hash}}", &script_hash)
        .replace("{{style}}", STYLE)
        .replace("{{script}}", SCRIPT)
        .replace("{{data}}", &json)
}
