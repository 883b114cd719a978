use crate::{World, options, planned, try_plan};

/// The rule that fails `body`, and the instruction that it marks.
fn violation(directive: &str, body: &str) -> Option<(String, String)> {
    let source = format!("# check={directive}\n{body}");
    let error = try_plan(&source, &options(&[]), &mut World::default()).err()?;
    Some((error.to_string().split(':').next()?.to_owned(), source[error.span()?.range()].to_owned()))
}

#[test]
fn each_rule_fails_its_instruction_unless_it_is_skipped() {
    for (rule, before, marked) in [
        ("StageNameCasing", "", "FROM base AS Name"),
        ("FromAsCasing", "", "FROM base as name"),
        ("ReservedStageName", "", "FROM base AS context"),
        ("DuplicateStageName", "FROM base AS a\n", "FROM base AS a"),
        ("RedundantTargetPlatform", "", "FROM --platform=$TARGETPLATFORM base"),
        ("FromPlatformFlagConstDisallowed", "", "FROM --platform=linux/arm64 base"),
        ("ConsistentInstructionCasing", "FROM base\nRUN a\n", "run b"),
        ("NoEmptyContinuation", "FROM base\n", "RUN a \\\n\n b"),
        ("MaintainerDeprecated", "FROM base\n", "MAINTAINER me"),
        ("LegacyKeyValueFormat", "FROM base\n", "ENV a b"),
        ("SecretsUsedInArgOrEnv", "FROM base\n", "ARG NPM_TOKEN"),
        ("JSONArgsRecommended", "FROM base\n", "CMD app"),
        ("MultipleInstructionsDisallowed", "FROM base\nCMD []\n", "CMD [\"a\"]"),
        ("WorkdirRelativePath", "FROM base\n", "WORKDIR app"),
        ("ExposeInvalidFormat", "FROM base\n", "EXPOSE 80:80"),
        ("ExposeProtoCasing", "FROM base\n", "EXPOSE 80/TCP"),
    ] {
        let body = format!("{before}{marked}");
        assert_eq!(violation("error=true", &body), Some((rule.into(), marked.into())));
        assert_eq!(violation("error=false", &body), None);
        assert_eq!(violation(&format!("skip=Other,{rule};error=true"), &body), None);
        assert_eq!(violation("error=true", &format!("\n{before}# check=skip={rule}\n{marked}")), None);
    }
}

#[test]
fn what_docker_accepts_passes_with_a_word_on_the_rules_that_did_not_run() {
    let source = "# check=error=true;skip=UndefinedVar\nARG TOKEN\nFROM base AS unused\nCMD app\n\
                  FROM --platform=linux/amd64 base AS on-amd64\nWORKDIR /app\nENV a=b PUBLIC_KEY=c MONKEY=d\n\
                  FROM on-amd64\nWORKDIR sub\nSHELL [\"sh\", \"-c\"]\nCMD app\nRUN a \\\n# why\n b\nEXPOSE 53/udp";
    let [warning] = &planned(source, &[]).warnings[..] else { panic!("not one warning") };
    assert!(warning.message.contains("CopyIgnoredFile") && !warning.message.contains("UndefinedVar"));
    assert_eq!(violation("eror=true", "FROM base").unwrap().1, "eror=true");
    let given = options(&[("BUILDKIT_DOCKERFILE_CHECK", "error=true")]);
    assert!(try_plan("FROM base as a", &given, &mut World::default()).is_err());
}
