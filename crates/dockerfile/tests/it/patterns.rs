use overply_dockerfile::{Chmod, Ignore, Verdict, Wildcard};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn ignore(text: &str) -> Ignore {
    Ignore::parse(text.as_bytes()).unwrap()
}

#[test]
fn ignore_rules_follow_docker() {
    for (rules, excluded, included) in [
        ("*.o", "a.o .o a.o/inside", "src/a.o a.O"),
        ("/build/\n./a/../b", "build build/x b", "a src/build"),
        ("**/*.o", "a.o x/y/a.o", "a.oo"),
        ("d/**", "d/a d/a/b", "d"),
        ("a/**/z", "a/z a/b/c/z", "a/bz"),
        ("**.log", "a.log d/a.log", "log"),
        ("[^a]\n[!b]x", "b !x bx", "a cx"),
        ("{a,b}\n\\*", "{a,b} *", "a"),
        ("#a\n #b", "#b", "#a"),
        ("d\n! d/keep\nd/keep/no", "d d/x d/keep/no", "d/keep d/keep/yes"),
        ("\u{feff}a\r\n b \r\n", "a b", "c"),
    ] {
        let ignore = ignore(rules);
        assert!(excluded.split(' ').all(|path| ignore.is_excluded(path.as_bytes())), "{rules}");
        assert!(!included.split(' ').any(|path| ignore.is_excluded(path.as_bytes())), "{rules}");
    }
}

#[test]
fn a_directory_is_pruned_unless_an_exception_reaches_into_it() {
    let ignore = ignore("*\n# comment\n!a/*/keep");
    assert_eq!(ignore.verdict(b"b"), Verdict::Excluded);
    assert_eq!(ignore.verdict(b"a/x"), Verdict::ExcludedUnlessRescued);
    assert_eq!(ignore.verdict(b"a/x/other"), Verdict::Excluded);
    assert_eq!(ignore.deciding_rule(b"a/\xff/keep").unwrap().line, 3);
}

#[test]
fn bad_ignore_lines_are_named() {
    assert!(Ignore::parse(b"a\n!").unwrap_err().to_string().starts_with("line 2"));
    assert!(Ignore::parse(b"a[").unwrap_err().to_string().contains("`a[`"));
}

#[test]
fn patterns_that_stall_a_backtracking_matcher() {
    let name = "a".repeat(200);
    assert!(!ignore(&format!("{}[b]", "*a".repeat(60))).is_excluded(name.as_bytes()));
    assert!(!ignore(&format!("{}[b]", "**/".repeat(60))).is_excluded("a/".repeat(200).as_bytes()));
}

#[test]
fn wildcards_follow_go() {
    let matches = |pattern, name: &str| Wildcard::new(pattern).unwrap().matches(name.as_bytes());
    assert!(matches("*", ".hidden") && matches("?[a-c][^a]", "ébb") && matches(r"\[*", "[x"));
    assert!(!matches("*", "a/b") && !matches("**", "a/b") && !matches("a?", "a"));
    assert!(["[", "[]", "[a-]", "a\\"].iter().all(|pattern| Wildcard::new(pattern).is_err()));
}

#[test]
fn modes() {
    for (text, before, is_dir, after) in [
        ("4750", 0o644, false, 0o4750),
        ("u=rwX,go=rX", 0o600, false, 0o644),
        ("u=rwX,go=rX", 0o700, false, 0o755),
        ("a+X", 0o600, true, 0o711),
        ("g=u,o-r+t", 0o644, false, 0o1660),
        ("+x,u+s", 0o644, false, 0o4755),
    ] {
        assert_eq!(text.parse::<Chmod>().unwrap().apply(before, is_dir), after, "{text}");
    }
    assert!(["", "8", "17777", "u", "z+x", "u+q", "u+x,"].iter().all(|text| text.parse::<Chmod>().is_err()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn pruning_never_hides_an_included_path(
        rules in prop::collection::vec("!?(a|b|\\*|\\*\\*)(/(a|b|\\*|\\*\\*)){0,2}", 1..5),
        path in "[ab](/[ab]){1,3}",
    ) {
        let ignore = Ignore::from_patterns(&rules).unwrap();
        for (end, _) in path.match_indices('/') {
            if ignore.verdict(&path.as_bytes()[..end]) == Verdict::Excluded {
                prop_assert!(ignore.is_excluded(path.as_bytes()));
            }
        }
    }
}
