//! Finding and starting the command, and saying why that failed.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use indexmap::IndexMap;
use rustix::io::Errno;

use crate::error::Error;
use crate::spec::Spec;
use crate::user::User;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Replaces this process with the command. Returns only on failure.
pub(crate) fn execute(spec: &Spec, user: &User, terminal: bool) -> Error {
    let Some(command) = spec.argv.first() else { return Error::NoCommand };
    let environment = environment(&spec.env, &user.home, terminal);
    let path = environment.iter().find_map(|pair| pair.strip_prefix("PATH=")).unwrap_or_default();
    let Some(program) = find(command, path) else {
        let reason = "executable file not found in $PATH".into();
        return Error::CommandNotFound { command: command.clone(), reason };
    };
    let c_strings =
        |strings: &[String]| strings.iter().map(|s| CString::new(&**s)).collect::<Result<Vec<_>, _>>();
    match (CString::new(&*program), c_strings(&spec.argv), c_strings(&environment)) {
        (Ok(c_program), Ok(arguments), Ok(environment)) => {
            explain(program, &overply_sys::process::execute(&c_program, &arguments, &environment))
        }
        _ => Error::setup(format_args!("run {command:?}"), "an argument or a variable holds a NUL byte"),
    }
}

fn environment(given: &[String], home: &str, terminal: bool) -> Vec<String> {
    let mut variables: IndexMap<&str, &str> = given.iter().filter_map(|pair| pair.split_once('=')).collect();
    variables.retain(|name, value| (*name, *value) != ("HOME", ""));
    let defaults = [("PATH", DEFAULT_PATH), ("HOME", home)].into_iter();
    for (name, value) in defaults.chain(terminal.then_some(("TERM", "xterm"))) {
        variables.entry(name).or_insert(value);
    }
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

fn find(command: &str, path: &str) -> Option<String> {
    if command.contains('/') {
        return Some(command.to_owned());
    }
    path.split(':').map(|dir| format!("{}/{command}", if dir.is_empty() { "." } else { dir })).find(|file| {
        Path::new(file).is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
    })
}

fn explain(command: String, error: &io::Error) -> Error {
    let mut head = Vec::new();
    if Path::new(&command).is_file() {
        // Without its first bytes, the message is only less exact.
        let _ = File::open(&command).and_then(|file| file.take(256).read_to_end(&mut head));
    }
    let errno = Errno::from_io_error(error);
    if let (Some(Errno::NOEXEC | Errno::NOENT), Some(architecture)) = (errno, foreign_architecture(&head)) {
        return Error::ForeignBinary { command, architecture };
    }
    let reason = match (errno, head.strip_prefix(b"#!")) {
        (Some(Errno::NOENT), Some(rest)) => {
            let line = String::from_utf8_lossy(rest);
            let interpreter = line.trim_start().split([' ', '\t', '\n']).next().unwrap_or_default();
            format!("its interpreter {interpreter:?} does not exist")
        }
        (Some(Errno::NOENT), None) if !head.is_empty() => "its dynamic loader does not exist".into(),
        (Some(Errno::ACCESS), _) if Path::new(&command).is_dir() => "it is a directory".into(),
        (Some(Errno::NOEXEC), None) => {
            "exec format error (a script needs a first line like #!/bin/sh)".into()
        }
        _ => error.to_string(),
    };
    match errno {
        Some(Errno::NOENT | Errno::NOTDIR) => Error::CommandNotFound { command, reason },
        _ => Error::CannotExecute { command, reason },
    }
}

/// The architecture of an ELF file that this processor cannot run.
fn foreign_architecture(head: &[u8]) -> Option<String> {
    let bytes = [*head.get(18)?, *head.get(19).filter(|_| head.starts_with(b"\x7fELF"))?];
    let machine = if head[5] == 2 { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) };
    let (name, native_host) = match machine {
        3 => ("386", "x86_64"),
        21 => ("ppc64le", "powerpc64"),
        22 => ("s390x", "s390x"),
        40 => ("arm", "arm"),
        62 => ("amd64", "x86_64"),
        183 => ("arm64", "aarch64"),
        243 => ("riscv64", "riscv64"),
        other => return Some(format!("ELF machine {other}")),
    };
    (native_host != std::env::consts::ARCH).then(|| name.to_owned())
}
