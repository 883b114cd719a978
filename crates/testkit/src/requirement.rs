//! Tests that need something from the machine.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Something that a test cannot run without.
#[derive(Clone, Copy, Debug)]
pub enum Need<'a> {
    Root,
    /// A program on the host.
    Program(&'a str),
    /// A file or device on the host, such as `/dev/fuse`.
    Path(&'a str),
    /// What [`crate::BaseImage`] needs.
    BaseImage,
    /// What [`crate::Docker`] needs, root included.
    Docker,
    /// What [`crate::Registry`] needs.
    Registry,
    /// What [`crate::Unpacked`] needs, root included.
    Umoci,
}

impl Need<'_> {
    fn missing(self) -> Option<String> {
        use Need::{Program, Root};
        let any_of = |needs: &[Need]| needs.iter().find_map(|need| need.missing());
        match self {
            Root => (!rustix::process::geteuid().is_root()).then(|| "root".to_owned()),
            Program(name) => find_program(name).is_none().then(|| format!("the program {name}")),
            Need::Path(path) => (!Path::new(path).exists()).then(|| path.to_owned()),
            Need::BaseImage => any_of(&[Program("busybox"), Program("tar"), Program("gzip")]),
            Need::Docker => any_of(&[Root, Program("dockerd"), Program("docker"), Program("busybox")]),
            Need::Registry => any_of(&[Program("docker-registry"), Program("openssl"), Program("htpasswd")]),
            Need::Umoci => any_of(&[Root, Program("umoci")]),
        }
    }
}

/// Whether the test can run: `if !require(&[Need::Root]) { return; }`.
///
/// A test that cannot run says so on stderr, and fails when `CI` is set.
#[must_use]
pub fn require(needs: &[Need]) -> bool {
    needs.iter().find_map(|need| need.missing()).is_none_or(|what| require_that(false, &what))
}

/// [`require`] for a condition that the test probes itself; `what` completes "it needs ...".
#[must_use]
pub fn require_that(present: bool, what: &str) -> bool {
    if !present {
        let thread = std::thread::current();
        let test = thread.name().unwrap_or("a test");
        assert!(std::env::var_os("CI").is_none(), "{test} needs {what}; scripts/test sets the machine up");
        // Straight to the descriptor: the harness hides `eprintln!` when a test passes.
        writeln!(std::io::stderr(), "SKIPPED {test}: it needs {what}").expect("write to stderr");
    }
    present
}

/// Finds a program. The distribution's own directories come first, so that clients match their daemons.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    ["/usr/bin", "/usr/sbin", "/bin", "/sbin"]
        .into_iter()
        .map(PathBuf::from)
        .chain(std::env::split_paths(&path))
        .map(|dir| dir.join(name))
        .find(|candidate| candidate.is_file())
}

pub(crate) fn program(name: &str) -> PathBuf {
    find_program(name).unwrap_or_else(|| panic!("{name} is not installed; call require() first"))
}
