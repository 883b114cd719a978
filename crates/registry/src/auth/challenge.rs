//! `WWW-Authenticate` headers.

/// How a registry wants us to authenticate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String>, scope: Option<String> },
}

impl Challenge {
    /// The best of the challenges that `headers` offer.
    pub(crate) fn choose<'a>(headers: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut offers: Vec<(String, Vec<(String, String)>)> = Vec::new();
        for item in headers.flat_map(split_items) {
            let (key, value) = item.split_once('=').unwrap_or((&item, ""));
            let mut words: Vec<_> = key.split_whitespace().map(str::to_ascii_lowercase).collect();
            let name = if item.contains('=') { words.pop() } else { None };
            offers.extend(words.into_iter().map(|scheme| (scheme, Vec::new())));
            if let (Some(name), Some((_, parameters))) = (name, offers.last_mut()) {
                parameters.push((name, value.trim().into()));
            }
        }
        let bearer = offers.iter().filter(|(scheme, _)| scheme == "bearer").find_map(|(_, parameters)| {
            let get = |wanted| parameters.iter().find(|(name, _)| name == wanted).map(|(_, v)| v.clone());
            Some(Self::Bearer { realm: get("realm")?, service: get("service"), scope: get("scope") })
        });
        bearer.or(offers.iter().any(|(scheme, _)| scheme == "basic").then_some(Self::Basic))
    }
}

/// Splits at the commas outside quotes, and removes the quoting.
fn split_items(header: &str) -> Vec<String> {
    let (mut items, mut item, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = header.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => quoted = !quoted,
            '\\' if quoted => item.extend(characters.next()),
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(character),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefers_bearer_and_keeps_quoted_commas() {
        let header =
            r#"Basic realm="a \"b\"", BEARER Realm="https://t/?a=b", service=s,scope="r:x:pull,push""#;
        let (service, scope) = (Some("s".into()), Some("r:x:pull,push".into()));
        let bearer = Challenge::Bearer { realm: "https://t/?a=b".into(), service, scope };
        assert_eq!(Challenge::choose([header].into_iter()), Some(bearer));
        assert_eq!(Challenge::choose(["Negotiate", "basic"].into_iter()), Some(Challenge::Basic));
        assert_eq!(Challenge::choose(["Bearer", "=,\""].into_iter()), None);
    }
}
