//! Characters that an editor does not show, and that text pasted from a page or a chat brings along.

use crate::Span;

/// Names the first such character in the instruction that `span` lies in, with its place.
pub fn describe_invisible(source: &str, span: Span) -> Option<String> {
    // The character may be what keeps a backslash from continuing its line.
    let continues = |line: &str| {
        line.trim_end_matches(|c: char| c.is_whitespace() || name(c).is_some()).ends_with(['\\', '`'])
    };
    let (mut start, mut end) = (0, 0);
    for line in source.split_inclusive('\n') {
        end += line.len();
        if !continues(line) {
            if end > span.start && end >= span.end {
                break;
            }
            start = if end <= span.start { end } else { start };
        }
    }
    let characters = source[start..end].char_indices().map(|(offset, character)| (start + offset, character));
    let (offset, character, name) = characters
        .filter(|&found| found != (0, '\u{feff}'))
        .find_map(|(offset, character)| Some((offset, character, name(character)?)))?;
    let (line, column) = Span::new(offset, offset).position(source);
    Some(format!(
        "line {line} has an invisible character in column {column}: U+{:04X}, {name}",
        u32::from(character)
    ))
}

fn name(character: char) -> Option<&'static str> {
    Some(match character {
        ' ' | '\t' | '\r' | '\n' => return None,
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        '\u{ad}' => "a soft hyphen",
        '\u{feff}' => "a byte order mark",
        '\u{200b}' | '\u{180e}' => "a zero-width space",
        '\u{200c}' | '\u{200d}' | '\u{34f}' | '\u{2060}'..='\u{2064}' => "a zero-width joining character",
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            "a mark of text direction"
        }
        '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' => "a blank filler",
        '\u{fe00}'..='\u{fe0f}' | '\u{e0000}'..='\u{e01ef}' => "a selector or tag",
        _ if character.is_control() => "a control character",
        _ if character.is_whitespace() => "an unusual space",
        _ => return None,
    })
}
