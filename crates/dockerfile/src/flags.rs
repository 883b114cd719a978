//! The `--name=value` words after a keyword.

use crate::limits::MAX_FLAGS;
use crate::lines::Line;
use crate::words::{quoted_word, skip_blanks, unquote};
use crate::{Error, Flag, Keyword, Span};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Switch,
    Value,
    Repeated,
}

fn known_flags(keyword: Keyword) -> &'static [(&'static str, Kind)] {
    use Kind::{Repeated, Switch, Value};
    match keyword {
        Keyword::From => &[("--platform", Value)],
        Keyword::Run => {
            &[("--mount", Repeated), ("--network", Value), ("--security", Value), ("--device", Repeated)]
        }
        Keyword::Copy => &[
            ("--from", Value),
            ("--chown", Value),
            ("--chmod", Value),
            ("--link", Switch),
            ("--parents", Switch),
            ("--exclude", Repeated),
        ],
        Keyword::Add => &[
            ("--chown", Value),
            ("--chmod", Value),
            ("--link", Switch),
            ("--exclude", Repeated),
            ("--checksum", Value),
            ("--keep-git-dir", Switch),
            ("--unpack", Switch),
        ],
        Keyword::Healthcheck => &[
            ("--interval", Value),
            ("--timeout", Value),
            ("--start-period", Value),
            ("--start-interval", Value),
            ("--retries", Value),
        ],
        _ => &[],
    }
}

/// Reads the flags at `start`, and returns them with the offset of the first argument.
pub(crate) fn read(
    line: &Line,
    mut start: usize,
    keyword: Keyword,
    escape: char,
) -> Result<(Vec<Flag>, usize), Error> {
    let mut flags = Vec::new();
    while line.rest(skip_blanks(line, start)).starts_with("--") {
        let range = quoted_word(line, start, escape);
        start = range.end;
        let text = unquote(line.slice(range.clone()), escape);
        if text == "--" {
            break;
        }
        flags.push(flag(&text, line.span(range), keyword, &flags)?);
    }
    Ok((flags, skip_blanks(line, start)))
}

fn flag(text: &str, span: Span, keyword: Keyword, earlier: &[Flag]) -> Result<Flag, Error> {
    let (written, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let known = known_flags(keyword);
    let Some((_, kind)) = known.iter().find(|(name, _)| *name == written) else {
        let error = Error::new(span, format!("unknown flag `{written}` for {keyword}"));
        return Err(error.suggesting(written, known.iter().map(|(name, _)| *name)));
    };
    let name = written.trim_start_matches('-');
    if earlier.len() >= MAX_FLAGS {
        return Err(Error::new(span, format!("more than the limit of {MAX_FLAGS} flags")));
    }
    if *kind != Kind::Repeated && earlier.iter().any(|flag| flag.name == name) {
        return Err(Error::new(span, format!("`{written}` is given twice")));
    }
    let value = match (kind, value) {
        (Kind::Switch, None) => "true".to_owned(),
        (Kind::Switch, Some(value)) if ["true", "false"].contains(&value.to_lowercase().as_str()) => {
            value.to_lowercase()
        }
        (Kind::Switch, Some(value)) => {
            return Err(Error::new(span, format!("`{written}` takes true or false, not `{value}`")));
        }
        (_, Some(value)) => value.to_owned(),
        (_, None) => {
            let error = Error::new(span, format!("`{written}` needs a value"));
            return Err(error.with_hint(format!("write `{written}=VALUE`, without spaces")));
        }
    };
    Ok(Flag { name: name.to_owned(), value, span })
}
