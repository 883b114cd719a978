//! Real containers on a busybox root. Terminals and signals are tested through the command line.

#![cfg(test)]

mod commands;
mod isolation;
mod limits;
mod mounts;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use overply_runtime::{Cancel, Exit, Network, Result, Runtime, Spec, Stdio};
use overply_testkit::{BaseImage, Need, require, stdout_of};
use tempfile::TempDir;

const HELPER: &str = env!("CARGO_BIN_EXE_overply-container-helper");

struct Fixture {
    dir: TempDir,
    spec: Spec,
    runtime: Runtime,
}

impl Fixture {
    fn new() -> Option<Self> {
        if !require(&[Need::Root, Need::BaseImage]) {
            return None;
        }
        let dir = tempfile::tempdir().unwrap();
        let rootfs = dir.path().join("rootfs");
        stdout_of(Command::new("cp").arg("-a").arg(BaseImage::busybox().rootfs()).arg(&rootfs));
        let spec = Spec { network: Network::None, ..Spec::new(rootfs, dir.path(), Vec::new()) };
        Some(Self { dir, spec, runtime: Runtime::with_helper(HELPER) })
    }

    /// Starts the helper under `unshare FLAGS`, after the shell commands `before`.
    fn unshared(mut self, flags: &str, before: &str) -> Self {
        let script = self.dir.path().join("helper");
        let text = format!(
            "#!/bin/sh\nexec unshare {flags} bash --norc -c '{before}\nexec -a overply-container {HELPER}'"
        );
        // Written by another process: a descriptor open here could leak into a fork and make the file busy.
        stdout_of(Command::new("sh").args(["-c", "echo \"$1\" > $0; chmod +x $0"]).arg(&script).arg(text));
        self.runtime = Runtime::with_helper(script);
        self
    }

    fn path(&self, inside: &str) -> PathBuf {
        self.spec.rootfs.join(inside)
    }

    fn write(&self, inside: &str, bytes: &[u8], mode: u32) {
        let staged = self.dir.path().join("staged");
        fs::write(&staged, bytes).unwrap();
        fs::set_permissions(&staged, fs::Permissions::from_mode(mode)).unwrap();
        stdout_of(Command::new("cp").arg("-p").arg(staged).arg(self.path(inside)));
    }

    fn run(&self, argv: &[&str]) -> Result<(Exit, String)> {
        let spec = Spec { argv: argv.iter().map(|word| word.to_string()).collect(), ..self.spec.clone() };
        let mut output = Vec::new();
        let mut collect = |_, bytes: &[u8]| output.extend_from_slice(bytes);
        let exit = self.runtime.run(&spec, Stdio::Capture(&mut collect), &Cancel::default())?;
        Ok((exit, String::from_utf8(output).unwrap()))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let (exit, output) = self.run(&["sh", "-ec", script]).unwrap();
        assert!(exit.success(), "{script}: {exit:?}: {output}");
        output
    }

    #[track_caller]
    fn refused(&self, script: &str, reason: &str) {
        let (exit, output) = self.run(&["sh", "-ec", script]).unwrap();
        assert!(!exit.success() && output.contains(reason), "{script}: {exit:?}: {output}");
    }
}
