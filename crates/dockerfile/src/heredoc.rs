//! `<<NAME` words and the lines that they claim.

use std::ops::Range;

use crate::limits::MAX_FLAGS;
use crate::lines::{Line, Reader};
use crate::words::{quoted_words, unquote};
use crate::{Error, Heredoc, Span};

/// Reads the body of every heredoc that the line opens after `start`.
pub(crate) fn read(line: &Line, start: usize, reader: &mut Reader<'_>) -> Result<Vec<Heredoc>, Error> {
    let mut heredocs = Vec::new();
    if !line.rest(start).contains("<<") {
        return Ok(heredocs);
    }
    // The words are the shell's, so a backslash escapes whatever the `escape` directive says.
    let mut words = quoted_words(line, start, '\\').into_iter();
    let mut depth = 0;
    while let Some(word) = words.next() {
        let text = line.slice(word.clone());
        let operand = text.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("<<");
        let Some(operand) = operand.filter(|_| depth == 0) else {
            depth = arithmetic_depth(text, depth);
            continue;
        };
        let strip_tabs = operand.starts_with('-');
        let attached = word.end - operand.len() + usize::from(strip_tabs)..word.end;
        let Some(delimiter) = (if attached.is_empty() { words.next() } else { Some(attached) }) else {
            break;
        };
        if line.slice(delimiter.clone()).contains('<') {
            continue;
        }
        let marker = line.span(word.start..delimiter.end);
        if heredocs.len() >= MAX_FLAGS {
            return Err(Error::new(marker, format!("more than the limit of {MAX_FLAGS} heredocs")));
        }
        heredocs.push(body(line, delimiter, marker, strip_tabs, reader)?);
    }
    Ok(heredocs)
}

/// The parentheses of a `(( ))` that are open after `word`. Within them, `<<` is a shift.
fn arithmetic_depth(word: &str, mut depth: usize) -> usize {
    let (mut characters, mut quote) = (word.chars().peekable(), None);
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (Some(open), _) if character == open => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '(') if depth > 0 || characters.peek() == Some(&'(') => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth
}

fn body(
    line: &Line,
    delimiter: Range<usize>,
    marker: Span,
    strip_tabs: bool,
    reader: &mut Reader<'_>,
) -> Result<Heredoc, Error> {
    let written = line.slice(delimiter);
    let name = unquote(written, '\\');
    let quotes = |text: &str| text.matches(['"', '\'']).count();
    let expand = quotes(written) == quotes(&name);
    let start = reader.position;
    let (mut body, mut near_miss) = (String::new(), None);
    while let Some(physical) = reader.physical() {
        let candidate = if strip_tabs { physical.text.trim_start_matches('\t') } else { physical.text };
        if candidate == name {
            let (body_span, end) = (Span::new(start, physical.start), physical.start + physical.text.len());
            return Ok(Heredoc { name, body, expand, strip_tabs, marker, body_span, end });
        }
        if near_miss.is_none() && candidate.trim() == name {
            near_miss = Some(Span::new(physical.start, physical.start + physical.text.len()));
        }
        match physical.raw.strip_suffix("\r\n") {
            Some(text) if reader.saw_crlf => body.extend([text, "\n"]),
            _ => body.push_str(physical.raw),
        }
    }
    let error = match near_miss {
        Some(span) => Error::new(
            span,
            format!("the heredoc `{name}` never ends, as this line has blanks around the name"),
        ),
        None => Error::new(marker, format!("the heredoc `{name}` never ends")),
    };
    Err(error.with_hint(format!("close it with a line that holds only `{name}`")))
}
