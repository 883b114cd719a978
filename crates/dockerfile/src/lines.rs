//! From saved bytes to logical lines: directives, comments and continuations.

use std::borrow::Cow;
use std::ops::Range;

use crate::limits::MAX_FILE_BYTES;
use crate::{Error, Span, Word};

const BOM: &str = "\u{feff}";

/// A Dockerfile's bytes as text of the same length.
///
/// Bytes of a legacy encoding become `?` in a comment line, where they cannot change the image, and are
/// an error elsewhere. The error's span is valid in `String::from_utf8_lossy(bytes)`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    check_size(bytes.len())?;
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(Error::new(Span::default(), "the Dockerfile is UTF-16").with_hint("save it as UTF-8"));
    }
    if has_only_carriage_returns(bytes) {
        let error = Error::new(Span::default(), "the Dockerfile's lines end in carriage returns alone");
        return Err(error.with_hint("save it with LF or CRLF line ends"));
    }
    if let Ok(text) = str::from_utf8(bytes) {
        return Ok(Cow::Borrowed(text));
    }
    let mut text = String::with_capacity(bytes.len());
    let mut lossy_length = 0;
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        let is_comment = line.trim_ascii_start().starts_with(b"#");
        for chunk in line.utf8_chunks() {
            text.push_str(chunk.valid());
            lossy_length += chunk.valid().len();
            if chunk.invalid().is_empty() {
                continue;
            }
            let span = Span::new(lossy_length, lossy_length + char::REPLACEMENT_CHARACTER.len_utf8());
            if !is_comment {
                return Err(
                    Error::new(span, "the Dockerfile is not valid UTF-8").with_hint("save it as UTF-8")
                );
            }
            text.extend(chunk.invalid().iter().map(|_| '?'));
            lossy_length = span.end;
        }
    }
    Ok(Cow::Owned(text))
}

/// Docker reads such a file as one line.
pub(crate) fn has_only_carriage_returns(bytes: &[u8]) -> bool {
    let text = bytes.trim_ascii();
    text.contains(&b'\r') && !text.contains(&b'\n')
}

pub(crate) fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_FILE_BYTES {
        let message = format!("the Dockerfile is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error::new(Span::default(), message));
    }
    Ok(())
}

/// One instruction's text with its continuations joined, and the way back to the file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    pub text: String,
    /// Where each physical piece starts, in `text` and in the file.
    pieces: Vec<(usize, usize)>,
    pub has_empty_continuation: bool,
}

impl Line {
    fn push(&mut self, piece: &str, position: usize) {
        self.pieces.push((self.text.len(), position));
        self.text.push_str(piece);
    }

    fn position(&self, offset: usize) -> usize {
        let after = self.pieces.partition_point(|(start, _)| *start <= offset);
        self.pieces.get(after.saturating_sub(1)).map_or(0, |(start, position)| position + offset - start)
    }

    pub fn span(&self, range: Range<usize>) -> Span {
        let start = self.position(range.start);
        Span::new(start, if range.is_empty() { start } else { self.position(range.end - 1) + 1 })
    }

    pub fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    pub fn rest(&self, start: usize) -> &str {
        self.text.get(start..).unwrap_or_default()
    }

    pub fn word(&self, range: Range<usize>) -> Word {
        Word { text: self.slice(range.clone()).to_owned(), span: self.span(range) }
    }

    /// The line from `start` on, as a line of its own.
    pub fn tail(&self, start: usize) -> Self {
        let later = self.pieces.iter().filter(|(offset, _)| *offset > start);
        let mut pieces = vec![(0, self.position(start))];
        pieces.extend(later.map(|(offset, position)| (offset - start, *position)));
        Self { text: self.rest(start).to_owned(), pieces, ..Self::default() }
    }
}

#[derive(Default)]
pub(crate) struct Directives {
    pub syntax: Option<Word>,
    pub check: Option<Word>,
    escape: Option<Word>,
}

/// A line of the file.
pub(crate) struct Physical<'a> {
    /// Without the line end.
    pub text: &'a str,
    pub start: usize,
    /// With the line end.
    pub raw: &'a str,
}

pub(crate) struct Reader<'a> {
    source: &'a str,
    pub position: usize,
    pub escape: char,
    pub comments: Vec<Word>,
    /// Whether the last logical line ended in CRLF.
    pub saw_crlf: bool,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a str) -> Self {
        let position = if source.starts_with(BOM) { BOM.len() } else { 0 };
        Self { source, position, escape: '\\', comments: Vec::new(), saw_crlf: false }
    }

    pub fn physical(&mut self) -> Option<Physical<'a>> {
        let start = self.position;
        let raw = self.source.get(start..)?.split_inclusive('\n').next()?;
        self.position += raw.len();
        Some(Physical { text: raw.trim_end_matches(['\r', '\n']), start, raw })
    }

    /// Reads the `# key=value` lines at the top of the file.
    pub fn directives(&mut self) -> Result<Directives, Error> {
        let mut directives = Directives::default();
        while let Some(line) = self.physical() {
            let pair = line.text.trim_start().strip_prefix('#').and_then(|rest| rest.split_once('='));
            let (key, value) = pair.map_or(("", ""), |(key, value)| (key.trim(), value.trim_start()));
            let slot = match key.to_ascii_lowercase().as_str() {
                "syntax" if !value.is_empty() => &mut directives.syntax,
                "check" if !value.is_empty() => &mut directives.check,
                "escape" if !value.is_empty() => &mut directives.escape,
                _ => {
                    self.position = line.start;
                    break;
                }
            };
            let start = line.start + line.text.len() - value.len();
            let text = value.trim_end().to_owned();
            let span = Span::new(start, start + text.len());
            if slot.replace(Word { text, span }).is_some() {
                return Err(Error::new(span, format!("the `{key}` directive is given twice")));
            }
        }
        if let Some(word) = &directives.escape {
            self.escape = match word.text.as_str() {
                "\\" => '\\',
                "`" => '`',
                _ => {
                    return Err(Error::new(
                        word.span,
                        "the escape character must be a backslash or a backtick",
                    ));
                }
            };
        }
        Ok(directives)
    }

    pub fn logical(&mut self) -> Option<Line> {
        let mut line = Line::default();
        while let Some(physical) = self.physical() {
            let trimmed = physical.text.trim_start();
            let end = physical.start + physical.text.len();
            if trimmed.starts_with('#') {
                self.comments
                    .push(Word { text: trimmed.to_owned(), span: Span::new(end - trimmed.len(), end) });
                continue;
            }
            if trimmed.is_empty() {
                line.has_empty_continuation |= !line.text.is_empty();
                continue;
            }
            self.saw_crlf = physical.raw.ends_with("\r\n");
            let piece = if line.text.is_empty() { trimmed } else { physical.text };
            let continued = self.without_continuation(piece);
            line.push(continued.unwrap_or(piece), end - piece.len());
            if continued.is_none() {
                break;
            }
        }
        line.text.truncate(line.text.trim_end().len());
        (!line.text.is_empty()).then_some(line)
    }

    fn without_continuation<'b>(&self, piece: &'b str) -> Option<&'b str> {
        let before = piece.trim_end_matches([' ', '\t']).strip_suffix(self.escape)?;
        (!before.ends_with(self.escape)).then_some(before)
    }
}
