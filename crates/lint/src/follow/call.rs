//! One command with its words expanded, and the reading of its options.

use overply_dockerfile::path;

use super::Place;

/// Stands for a word whose value only a build can tell, or before a wildcard that matches nothing known.
pub(super) const UNKNOWN: &str = "\0";

#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// Without its directory.
    pub program: String,
    pub args: Vec<String>,
    /// The words as written, variables and wildcards included, and any assignments before them.
    pub written: Vec<String>,
    pub cwd: Option<String>,
    pub place: Place,
}

impl Call {
    /// Whether there is one of the `short` letters, also in a cluster, or `--long`.
    pub fn has(&self, short: &str, long: &str) -> bool {
        self.args.iter().any(|arg| match arg.strip_prefix("--") {
            Some(name) => !long.is_empty() && name.split('=').next() == Some(long),
            None => arg.starts_with('-') && arg.contains(|letter| short.contains(letter)),
        })
    }

    /// The value of `-s VALUE`, `-abs VALUE`, `-sVALUE`, `--long VALUE` or `--long=VALUE`.
    pub fn value(&self, short: char, long: &str) -> Option<&str> {
        self.args.iter().enumerate().find_map(|(index, arg)| {
            let attached = match arg.strip_prefix("--") {
                Some(name) if name == long => "",
                Some(name) => name.strip_prefix(long)?.strip_prefix('=')?,
                None => arg.strip_prefix('-')?.split_once(short)?.1,
            };
            if attached.is_empty() { self.args.get(index + 1).map(String::as_str) } else { Some(attached) }
        })
    }

    /// The arguments that are not options. Those in `with_value` take the next argument too.
    pub fn operands(&self, with_value: &[&str]) -> Vec<&str> {
        let (mut operands, mut args) = (Vec::new(), self.args.iter().map(String::as_str));
        while let Some(arg) = args.next() {
            match arg {
                "--" => operands.extend(args.by_ref()),
                _ if with_value.contains(&arg) => drop(args.next()),
                _ if arg.starts_with('-') => {}
                _ => operands.push(arg),
            }
        }
        operands
    }

    /// The absolute form of an argument, if it is known.
    pub fn path(&self, arg: &str) -> Option<String> {
        resolve(self.cwd.as_deref(), arg)
    }
}

pub(super) fn resolve(cwd: Option<&str>, arg: &str) -> Option<String> {
    const LONGEST_PATH: usize = 4096;
    let cwd = if arg.starts_with('/') { "/" } else { cwd? };
    let is_known = !arg.is_empty() && !arg.contains(UNKNOWN) && !arg.starts_with('~');
    is_known.then(|| path::absolute(cwd, arg)).filter(|path| path.len() < LONGEST_PATH)
}
