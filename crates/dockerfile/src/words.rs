//! The three ways in which instructions split their arguments. All work on offsets into a [`Line`].

use std::ops::Range;

use crate::lines::Line;
use crate::{Error, Word};

fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\x0b' | '\x0c' | '\r')
}

pub(crate) fn skip_blanks(line: &Line, start: usize) -> usize {
    line.text.len() - line.rest(start).trim_start_matches(is_blank).len()
}

/// The word at or after `start`, where quotes mean nothing. It is empty at the end of the line.
pub(crate) fn plain_word(line: &Line, start: usize) -> Range<usize> {
    let start = skip_blanks(line, start);
    start..line.rest(start).find(is_blank).map_or(line.text.len(), |length| start + length)
}

/// The word at or after `start`, where quotes and the escape character protect blanks.
pub(crate) fn quoted_word(line: &Line, start: usize, escape: char) -> Range<usize> {
    let start = skip_blanks(line, start);
    let mut quote = None;
    let mut characters = line.rest(start).char_indices();
    while let Some((offset, character)) = characters.next() {
        match quote {
            None if is_blank(character) => return start..start + offset,
            None if matches!(character, '"' | '\'') => quote = Some(character),
            Some(open) if character == open => quote = None,
            None | Some('"') if character == escape => drop(characters.next()),
            _ => {}
        }
    }
    start..line.text.len()
}

fn all(start: usize, next: impl Fn(usize) -> Range<usize>) -> Vec<Range<usize>> {
    std::iter::successors(Some(next(start)), |word| Some(next(word.end)))
        .take_while(|word| !word.is_empty())
        .collect()
}

pub(crate) fn plain_words(line: &Line, start: usize) -> Vec<Word> {
    all(start, |at| plain_word(line, at)).into_iter().map(|range| line.word(range)).collect()
}

pub(crate) fn quoted_words(line: &Line, start: usize, escape: char) -> Vec<Range<usize>> {
    all(start, |at| quoted_word(line, at, escape))
}

/// Removes quotes and escape characters.
pub(crate) fn unquote(text: &str, escape: char) -> String {
    let mut unquoted = String::new();
    let mut quote = None;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match quote {
            None if matches!(character, '"' | '\'') => quote = Some(character),
            Some(open) if character == open => quote = None,
            _ if character == escape => unquoted.extend(characters.next()),
            _ => unquoted.push(character),
        }
    }
    unquoted
}

/// The strings of a JSON array that fills the rest of the line. `None` means the shell form.
pub(crate) fn json_words(line: &Line, start: usize) -> Result<Option<Vec<Word>>, Error> {
    let text = line.rest(start);
    let Ok(values) = serde_json::from_str::<Vec<serde_json::Value>>(text) else { return Ok(None) };
    let mut words = Vec::new();
    let mut position = start;
    for value in values {
        let serde_json::Value::String(text) = value else {
            return Err(Error::new(
                line.span(start..line.text.len()),
                "the JSON array may hold only strings",
            ));
        };
        let open = position + line.rest(position).find('"').unwrap_or_default();
        let mut escaped = false;
        let length = line.rest(open + 1).bytes().position(|byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        });
        position = open + length.unwrap_or_default() + 2;
        words.push(Word { text, span: line.span(open..position) });
    }
    Ok(Some(words))
}
