use overply_dockerfile::limits::{MAX_FILE_BYTES, MAX_INSTRUCTIONS};
use overply_dockerfile::{Command, CommandLine, CopySource, Instruction, decode, parse, parse_trigger};

fn instructions(body: &str) -> Vec<Instruction> {
    parse(&format!("FROM base\n{body}")).unwrap().stages.remove(0).instructions
}

#[test]
fn continuations_drop_comments_and_blank_lines() {
    let all = instructions("RUN a \\  \n  # comment\n\n  b\\\nc # kept\nRUN d\\\\\nRUN e \\");
    let texts: Vec<_> = all.iter().map(Instruction::text).collect();
    assert_eq!(texts, ["RUN a   bc # kept", "RUN d\\\\", "RUN e"]);
}

#[test]
fn a_file_saved_on_windows_keeps_its_spans() {
    let source = "\u{feff}# Escape=`\r\n\r\nfrom base as B\r\n  env P=C:\\dir `  \r\n  Q=café\r\nRUN <<E\r\nx\r\nE\r\n";
    let stage = parse(source).unwrap().stages.remove(0);
    assert_eq!(stage.name.unwrap().text, "b");
    let Command::Env(pairs) = &stage.instructions[0].command else { panic!() };
    assert_eq!(pairs[0].value.text, "C:\\dir");
    assert_eq!(&source[pairs[1].value.span.range()], "café");
    assert_eq!(pairs[1].value.span.position(source), (5, 5));
    assert_eq!(stage.instructions[1].heredocs[0].body, "x\n");
}

#[test]
fn directives_count_only_at_the_top() {
    for top in ["\n", "# comment\n", "# unknown=1\n"] {
        assert_eq!(parse(&format!("{top}# escape=`\nFROM a")).unwrap().escape, '\\');
    }
    assert_eq!(parse("#syntax = a:1 \n# escape=`\nFROM a").unwrap().syntax.unwrap().text, "a:1");
}

#[test]
fn invalid_json_is_the_shell_form() {
    let all = instructions("CMD [\"a\", \"b\\\"\"]\nCMD ['a']\nRUN [ -e x ] && y");
    let Command::Cmd(CommandLine::Exec(words)) = &all[0].command else { panic!() };
    assert_eq!(words[1].text, "b\"");
    assert!(matches!(all[1].command, Command::Cmd(CommandLine::Shell(_))));
    assert!(matches!(all[2].command, Command::Run(CommandLine::Shell(_))));
}

#[test]
fn heredocs_are_found_where_a_shell_finds_them() {
    let names = |body| instructions(body)[0].heredocs.iter().map(|doc| doc.name.clone()).collect::<Vec<_>>();
    assert_eq!(names("RUN cat <<A 3<<-'B' && cat << C\nA\n\tB\nC"), ["A", "B", "C"]);
    assert!(names("RUN echo '<<A' \"x <<B\" <<<c $((1 << 2))").is_empty());
    assert!(names("RUN echo $(( (a*(b+1)) << 2 ))").is_empty());
    assert_eq!(names("RUN grep -E '^((a|b)c)' <<A\nA"), ["A"]);
    assert_eq!(names("RUN ((cd a) && b) && cat <<A\nA"), ["A"]);
    let all = instructions("COPY <<-\"A\" b /d/\n\t# text\n\n\tA\nONBUILD RUN <<B\nx\nB");
    let Command::Copy(copy) = &all[0].command else { panic!() };
    let [CopySource::Heredoc(doc), CopySource::Word(_)] = copy.sources.as_slice() else { panic!() };
    assert_eq!((doc.content().as_str(), doc.expand), ("# text\n\n", false));
    let Command::Onbuild(trigger) = &all[1].command else { panic!() };
    assert_eq!(parse_trigger(&trigger.text_with_heredocs()).unwrap().heredocs[0].body, "x\n");
}

#[test]
fn faults_are_marked() {
    for (source, marked, expected) in [
        ("FROM a\nCOPPY a b", "COPPY", "did you mean `COPY`?"),
        ("FROM a\nCOPY --chwon=1 a b", "--chwon=1", "did you mean `--chown`?"),
        ("FROM a\nCOPY --link --link a b", "--link", "twice"),
        ("FROM a\nCOPY a", "COPY a", "a destination"),
        ("FROM a\nRUN <<EOF\nx", "<<EOF", "never ends"),
        ("FROM a\nENV a=1 b", "b", "NAME=VALUE"),
        ("FROM a\nSHELL sh -c", "SHELL sh -c", "JSON array"),
        ("FROM a\nONBUILD FROM b", "FROM", "cannot be an ONBUILD trigger"),
        ("FROM a AS 1st", "1st", "stage name"),
        ("RUN a", "RUN", "before the first FROM"),
        ("# escape=x\nFROM a", "x", "backslash or a backtick"),
        ("# nothing", "", "no FROM"),
    ] {
        let error = parse(source).unwrap_err();
        assert_eq!(&source[error.span.range()], marked);
        assert!(format!("{error} {:?}", error.hint).contains(expected), "{error:?}");
    }
}

#[test]
fn legacy_encodings_pass_only_in_comments() {
    assert_eq!(decode(b"# caf\xe9\nFROM a").unwrap(), "# caf?\nFROM a");
    assert!(decode(b"FROM a\nENV a=caf\xe9").unwrap_err().message.contains("UTF-8"));
    assert!(decode(b"\xff\xfeF\0").unwrap_err().message.contains("UTF-16"));
}

#[test]
fn limits_are_enforced() {
    assert!(parse(&"#".repeat(MAX_FILE_BYTES + 1)).unwrap_err().message.contains("limit"));
    assert!(parse(&"FROM a\n".repeat(MAX_INSTRUCTIONS + 1)).unwrap_err().message.contains("limit"));
}

#[test]
fn what_an_editor_hides_is_named() {
    assert!(decode(b"# a\rFROM a\r").unwrap_err().message.contains("carriage returns"));
    assert!(decode(b"FROM a\r\n").is_ok());
    let error = overply_dockerfile::Ignore::parse(b"# a\r*.env\r").unwrap_err();
    assert!(error.to_string().contains("carriage returns"));
    let source = "FROM a\nRUN <<E\ntrue\nE \n";
    let error = parse(source).unwrap_err();
    assert!(error.message.contains("blanks") && &source[error.span.range()] == "E ", "{error:?}");
}
