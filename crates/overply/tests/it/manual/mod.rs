//! The reference, man pages, completions and the package that holds them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use overply_testkit::{Need, require};

use crate::sandbox::{Outcome, Sandbox};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[test]
fn the_command_reference_is_current() {
    let generated = Sandbox::new().run(&["manual"]).succeeds().stdout;
    assert!(
        generated == fs::read_to_string(in_repository("docs/commands.md")).unwrap(),
        "docs/commands.md is out of date: run `cargo run -p overply -- manual > docs/commands.md`"
    );
}

#[test]
fn groff_reads_every_man_page() {
    if !require(&[Need::Program("groff")]) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.run(&["manual", "--man", "man1"]).succeeds();
    let text = sandbox.shell("for page in man1/*.1; do groff -man -ww -Tascii -P-cbou $page 2>&1; done");
    assert!(!text.contains("troff:"), "{text}");
    for part in ["overply-volume-create -", "EXAMPLES\n       overply lint\n       overply lint --diff\n"] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
    assert!(!sandbox.store().exists());
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.run(&["completions", "bash"]).succeeds().stdout);
    let complete = |words: &str| {
        let script = r#". ./script; COMP_WORDS=(overply "$@"); COMP_CWORD=$#
            _overply overply "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        sandbox.shell(&format!("bash -c '{script}' - {words}"))
    };
    assert_eq!(["lin", "lint --fai", "lint --format sa"].map(complete), ["lint\n", "--fail-on\n", "sarif\n"]);
    sandbox.run(&["completions", "csh"]).fails_with(&["bash", "fish", "zsh"]);
}

#[test]
fn zsh_takes_no_part_of_a_value_name_for_a_command() {
    let script = Sandbox::new().run(&["completions", "zsh"]).succeeds().stdout;
    for name in [r"HOST\:IP", r"USER[\:GROUP]", r"[SOURCE\:]TARGET[\:ro]"] {
        assert!(script.contains(&format!("]:{name}:_default")), "{name}");
    }
}

#[test]
fn the_package_works_outside_the_checkout() {
    if !require(&[Need::Root, Need::Program("dpkg-shlibdeps"), Need::Program("strip")]) {
        return;
    }
    let sandbox = Sandbox::new();
    let mut script = Command::new(in_repository("scripts/package"));
    script.arg(".").current_dir(sandbox.context()).env("OVERPLY", env!("CARGO_BIN_EXE_overply"));
    // Compressing a debug build would take most of the test's time.
    let package = Outcome::of(script.env("DPKG_DEB_COMPRESSOR_TYPE", "none")).succeeds().stdout;
    let package = package.trim();
    let depends = sandbox.shell(&format!("dpkg-deb --field '{package}' Depends"));
    assert!(depends.contains("libc6") && depends.contains("passt"), "{depends}");
    sandbox.shell(&format!("dpkg-deb --extract '{package}' root"));
    for path in [
        "bash-completion/completions/overply",
        "zsh/vendor-completions/_overply",
        "fish/vendor_completions.d/overply.fish",
        "man/man1/overply.1.gz",
        "doc/overply/copyright",
    ] {
        assert!(
            sandbox.context().join("root/usr/share").join(path).metadata().unwrap().len() > 500,
            "{path}"
        );
    }
    let profile = sandbox.shell("cat root/usr/share/overply/apparmor-profile");
    assert!(
        profile.contains("profile overply \"/usr/bin/overply\" flags=(unconfined) {\n  userns,"),
        "{profile}"
    );
    sandbox.write("Dockerfile", "FROM scratch\nCOPY Dockerfile /\n");
    sandbox.shell("root/usr/bin/overply --store ../store build -o type=local,dest=../out . && cmp Dockerfile ../out/Dockerfile");
}
