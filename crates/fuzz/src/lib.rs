//! The bodies of the fuzz targets in `fuzz/`, which this crate's tests also run on seeded mutations.
//!
//! Each takes any bytes, and panics only if the code under test breaks a promise.

use std::collections::BTreeMap;
use std::io::{self, Read};

use overply_dockerfile::{Chmod, Expander, Ignore, Verdict, Wildcard, decode, has_wildcard, parse};
use overply_image::layer::{self, Dialect, Item};
use overply_image::{Platform, Reference};
use overply_plan::{EmptyImages, GitUrl, Options, PlanError, plan};

/// Parses and lowers a Dockerfile. Every span must be a range of its text.
pub fn dockerfile(bytes: &[u8]) {
    let source = match decode(bytes) {
        Ok(source) => source,
        Err(error) => return assert!(String::from_utf8_lossy(bytes).get(error.span.range()).is_some()),
    };
    let options = Options::new(Platform::host());
    let lowered =
        parse(&source).map_err(PlanError::from).and_then(|file| plan(&file, &options, &mut EmptyImages));
    let plan = match lowered {
        Ok(plan) => plan,
        Err(error) => return assert!(error.span().is_none_or(|span| source.get(span.range()).is_some())),
    };
    for (index, stage) in plan.stages.iter().enumerate() {
        assert!(stage.dependencies().iter().all(|dependency| *dependency < index));
        assert!(stage.steps.iter().all(|step| source.get(step.span.range()).is_some()));
    }
}

/// Expands the first line, with the other lines as the variables `a`, `b` and so on.
pub fn expansion(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let word = lines.next().unwrap_or_default();
    let variables: BTreeMap<String, String> =
        ('a'..='z').map(String::from).zip(lines.map(String::from)).collect();
    let expander = || Expander::new('\\');
    let (whole, split) = (expander().word(word, &variables), expander().words(word, &variables));
    let visible = |text: String| text.replace(char::is_whitespace, "");
    assert_eq!(whole.map(visible), split.map(|words| visible(words.concat())));
    if let Ok(body) = expander().heredoc(word, &variables) {
        assert!(body == word || word.contains(['$', '\\']));
    }
}

/// Matches the first line, as a path, against the other lines as ignore rules and as wildcards.
pub fn ignore(bytes: &[u8]) {
    let (path, rules) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').unwrap_or(bytes.len()));
    for pattern in String::from_utf8_lossy(rules).lines() {
        if let Ok(wildcard) = Wildcard::new(pattern) {
            assert!(
                wildcard.matches(path) == (pattern.as_bytes() == path)
                    || has_wildcard(pattern)
                    || pattern.contains('\\')
            );
        }
        if let Ok(chmod) = pattern.parse::<Chmod>() {
            assert!(chmod.apply(0o644, false) <= 0o7777);
        }
    }
    let Ok(ignore) = Ignore::parse(rules) else { return };
    let is_excluded = ignore.is_excluded(path);
    for end in (1..path.len()).filter(|end| path[*end] == b'/') {
        assert!(is_excluded || ignore.verdict(&path[..end]) != Verdict::Excluded, "pruning hides a file");
    }
}

/// Reads an image reference, a platform and a git URL. What is printed must read back the same.
pub fn reference(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(reference) = Reference::parse(&text) {
        for printed in [reference.to_string(), reference.familiar()] {
            assert_eq!(
                Reference::parse(&printed).ok().map(|again| again.to_string()),
                Some(reference.to_string())
            );
        }
    }
    if let Ok(platform) = Platform::parse(&text) {
        assert!(Platform::parse(&platform.to_string()).is_ok_and(|again| again.matches(&platform)));
    }
    if let Ok(Some(url)) = GitUrl::parse(&text) {
        assert!(
            ![Some(url.remote), url.reference].iter().flatten().any(|argument| argument.starts_with('-'))
        );
        assert!(url.subdir.is_none_or(|subdir| subdir.split('/').all(|part| !matches!(part, "" | ".."))));
    }
}

/// Reads a layer. No path may leave the root, and no overlay xattr may get through.
pub fn layer(bytes: &[u8]) {
    const BYTES_TO_READ: u64 = 1 << 16;
    let mut bytes = bytes.to_vec();
    bytes.as_chunks_mut().0.iter_mut().for_each(mend_checksum);
    for dialect in [Dialect::Layer, Dialect::Archive] {
        let _refusal = layer::read(bytes.as_slice(), dialect, |item, content| {
            assert!(item.path().components().all(|name| name != b".." && name != b"." && !name.contains(&0)));
            if let Item::File { meta, .. } | Item::HardLink { meta, .. } = &item {
                assert!(meta.mode <= 0o7777 && !meta.xattrs.keys().any(|name| name.starts_with(b"trusted.")));
            }
            let read = io::copy(&mut content.take(BYTES_TO_READ), &mut io::sink())
                .map_err(overply_image::Error::Io)?;
            assert_eq!(read, if let Item::File { size, .. } = item { size.min(BYTES_TO_READ) } else { 0 });
            Ok::<(), overply_image::Error>(())
        });
    }
}

/// Without this, almost every change to a header would be refused at its checksum.
fn mend_checksum(block: &mut [u8; 512]) {
    if block[257..].starts_with(b"ustar") {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
}
