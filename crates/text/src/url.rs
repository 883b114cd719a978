//! Keeping the credentials in URLs out of what is shown or stored. No parser is used, because a URL that
//! is malformed, or still has its variables, holds a password just as well.

use std::ops::Range;

/// The parameters that select from a git repository. Any other may be a token or a signature.
const PUBLIC_PARAMETERS: [&str; 8] =
    ["ref", "branch", "tag", "subdir", "checksum", "commit", "keep-git-dir", "submodules"];

/// `url` without its login and its query.
pub fn redact_url(url: &str) -> String {
    let [login, query] = secret_parts(url);
    [&url[..login.start], &url[login.end..query.start], &url[query.end..]].concat()
}

/// Redacts each URL in `text`.
pub fn redact_urls(text: &str) -> String {
    each_url(text, redact_url)
}

/// Puts asterisks over what [`redact_urls`] removes, so that every byte keeps its place.
pub fn mask_urls(text: &str) -> String {
    each_url(text, |url| {
        let [login, query] = secret_parts(url);
        let mut url = url.to_owned();
        // The `@` and the `?` stay.
        for part in [login.start..login.end.saturating_sub(1), query.start + 1..query.end] {
            if !part.is_empty() {
                url.replace_range(part.clone(), &"*".repeat(part.len()));
            }
        }
        url
    })
}

fn each_url(text: &str, change: impl Fn(&str) -> String) -> String {
    let ends_url = |character: char| character.is_whitespace() || character == '"';
    let change_word = |word: &str| {
        let (url, end) = word.split_at(word.trim_end_matches(ends_url).len());
        if url.contains("://") { later_urls(&change(url), &change) + end } else { word.to_owned() }
    };
    text.split_inclusive(ends_url).map(change_word).collect()
}

/// A word can be a list of URLs. It is changed as a whole first, because a query can hold a URL too.
fn later_urls(word: &str, change: impl Fn(&str) -> String) -> String {
    let is_of_scheme = |character: char| character.is_ascii_alphanumeric();
    let scheme_start = |(mark, _): (usize, &str)| word[..mark].trim_end_matches(is_of_scheme).len();
    let mut bounds: Vec<usize> = word.match_indices("://").skip(1).map(scheme_start).collect();
    bounds.push(word.len());
    let later: String = bounds.windows(2).map(|pair| change(&word[pair[0]..pair[1]])).collect();
    word[..bounds[0]].to_owned() + &later
}

/// The login with its `@`, and the query with its `?`. Either may be empty.
fn secret_parts(url: &str) -> [Range<usize>; 2] {
    let start = url.find("://").map_or(0, |scheme| scheme + 3);
    let login = start..start + if start == 0 { 0 } else { login_length(&url[..start], &url[start..]) };
    let end = url[login.end..].find('#').map_or(url.len(), |fragment| login.end + fragment);
    let query = url[login.end..end].find('?').map_or(end, |mark| login.end + mark)..end;
    let mut names = url[query.clone()].split(['?', '&']).filter_map(|pair| pair.split('=').next());
    let is_public = names.all(|name| name.is_empty() || PUBLIC_PARAMETERS.contains(&name));
    [login, if is_public { end..end } else { query }]
}

fn login_length(scheme: &str, rest: &str) -> usize {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let after_colon = authority.rsplit(['@', ']']).next().and_then(|host| host.split_once(':'));
    // What follows the colon is no port: a password has an unescaped `/`, `?` or `#`.
    let is_cut = after_colon
        .is_some_and(|(_, port)| !port.starts_with('$') && !port.bytes().all(|byte| byte.is_ascii_digit()));
    let length = if is_cut { rest } else { authority }.rfind('@').map_or(0, |at| at + 1);
    // Over HTTP, a lone user is often a token.
    if scheme.ends_with("ssh://") && !rest[..length].contains(':') { 0 } else { length }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_queries_go() {
        for (url, public) in [
            ("https://me:p@ss@a.example/f?token=1#part", "https://a.example/f#part"),
            ("https://token@a.example:81/r.git?branch=b#:dir", "https://a.example:81/r.git?branch=b#:dir"),
            ("https://me:un/esc#ped@a.example/f", "https://a.example/f"),
            ("https://a.example/f?ref=main&private_token=1", "https://a.example/f"),
            ("ssh://me:secret@a.example/r", "ssh://a.example/r"),
            ("/upload?signature=1", "/upload"),
        ] {
            assert_eq!(redact_url(url), public);
        }
        for url in ["ssh://git@a.example/r", "git@a.example:r", "http://[::1]:80/@a/b", "http://a:$PORT/b@1"]
        {
            assert_eq!(redact_url(url), url);
        }
    }

    #[test]
    fn every_url_of_a_list_is_changed() {
        let text = "P=https://a,https://me:T@b/x|http://T@c http://d/?r=http://e&s=T";
        assert_eq!(redact_urls(text), "P=https://a,https://b/x|http://c http://d/");
        assert_eq!(mask_urls(text), "P=https://a,https://****@b/x|http://*@c http://d/?**************");
    }

    #[test]
    fn urls_are_found_in_text() {
        let text = "ADD [\"http://é:b@c/d?e\", \"f?\"]\r\nhttp://g/?h";
        assert_eq!(redact_urls(text), "ADD [\"http://c/d\", \"f?\"]\r\nhttp://g/");
        assert_eq!(mask_urls(text), "ADD [\"http://****@c/d?*\", \"f?\"]\r\nhttp://g/?*");
    }
}
