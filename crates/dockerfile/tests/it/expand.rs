use std::collections::BTreeMap;

use overply_dockerfile::{ExpandError, Expander};

fn variables() -> BTreeMap<String, String> {
    let long = "a".repeat(100_000);
    [("f", "app.tar.gz"), ("empty", ""), ("two", "a b"), ("path", "/a/b"), ("long", &long)]
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

fn word(text: &str) -> Result<String, ExpandError> {
    Expander::new('\\').word(text, &variables())
}

#[test]
fn quotes_and_modifiers() {
    for (text, expected) in [
        (r#"'$f' "$f" \$f "\$f\n" $none. $ a$"#, r"$f app.tar.gz $f $f\n . $ a$"),
        ("${none:-d} ${empty:-d} ${empty-d} ${none-${f}}", "d d  app.tar.gz"),
        ("${f:+s} ${empty:+s} ${empty+s} ${none+s}", "s  s "),
        ("${empty?no}${f:?no}", "app.tar.gz"),
        ("${f#*.} ${f##*.} ${f%.*} ${f%%.*} ${f#x} ${f%?}", "tar.gz gz app.tar app app.tar.gz app.tar.g"),
        (r"${f/a/A} ${f//a/A} ${f/p*./-} ${path//\//_}", "App.tar.gz App.tAr.gz a-gz _a_b"),
    ] {
        assert_eq!(word(text).unwrap(), expected);
    }
}

#[test]
fn words_split_only_at_unquoted_blanks() {
    let words = Expander::new('\\').words(r#"$two "$two" c\ d $none"#, &variables()).unwrap();
    assert_eq!(words, ["a", "b", "a b", "c d"]);
    assert_eq!(Expander::new('`').word(r"C:\$f `$f", &variables()).unwrap(), r"C:\app.tar.gz $f");
}

#[test]
fn faults_and_limits() {
    assert_eq!(word("${f"), Err(ExpandError::Unclosed('}')));
    assert_eq!(word("'a"), Err(ExpandError::Unclosed('\'')));
    assert_eq!(word("${}"), Err(ExpandError::NoName));
    assert_eq!(word("${f:1}"), Err(ExpandError::Modifier(":1".to_owned())));
    assert_eq!(word("${empty:?}").unwrap_err().to_string(), "empty: must not be empty");
    assert_eq!(word(&"${a:-".repeat(100_000)), Err(ExpandError::TooDeep));
    assert_eq!(word(&"$long".repeat(11)), Err(ExpandError::TooLarge));
    assert_eq!(word("${long//a/$long}"), Err(ExpandError::TooLarge));
    assert_eq!(word(&format!("${{long//*{}/c}}", "b".repeat(200))), Err(ExpandError::TooCostly));
}
