//! Becoming root of a user namespace, so that an ordinary user can mount and start containers.

use std::ffi::CStr;
use std::ops::Range;
use std::process::Command;
use std::sync::OnceLock;
use std::{fmt, fs, io};

use rustix::process::{getegid, geteuid, getpid};
use rustix::thread::UnshareFlags;

use crate::outside;

/// Linux takes 340 lines in a map, in one page of text.
const MAX_RANGES: usize = 100;

/// Which users and groups this process can act as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ids {
    /// Those of the host: there is no user namespace.
    Host,
    /// So many ids of a user namespace.
    Subordinate { users: u64, groups: u64 },
    /// Only root.
    Single { reason: String },
}

/// What [`Ids::Single`] means for a build.
pub const SINGLE_ID_LIMITS: &str = "RUN steps and containers can act only as root: another USER, chown to another \
    owner, and programs that drop privileges (such as apt) fail";

impl fmt::Display for Ids {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => write!(formatter, "the host's own ids"),
            Self::Subordinate { users, groups } => {
                write!(formatter, "a user namespace with {users} users and {groups} groups")
            }
            Self::Single { reason } => {
                write!(formatter, "a user namespace with a single id, because {reason}")
            }
        }
    }
}

static WHY_SINGLE: OnceLock<String> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum IdKind {
    User,
    Group,
}

impl IdKind {
    /// The middle of `/etc/subuid`, `newuidmap` and `uid_map`.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::User => "uid",
            Self::Group => "gid",
        }
    }

    pub fn own(self) -> u32 {
        match self {
            Self::User => geteuid().as_raw(),
            Self::Group => getegid().as_raw(),
        }
    }

    /// The ids that exist in this process's namespace.
    pub fn mapped(self) -> Vec<Range<u64>> {
        // A kernel without user namespaces has no such file.
        let map = fs::read_to_string(format!("/proc/self/{}_map", self.word()));
        let range = |line: &str| {
            let mut numbers = line.split_whitespace().filter_map(|number| number.parse::<u64>().ok());
            let first = numbers.next()?;
            Some(first..first + numbers.nth(1)?)
        };
        map.as_deref().unwrap_or("0 0 4294967295").lines().filter_map(range).collect()
    }
}

/// The ids of this process, whoever made its namespace.
pub fn current() -> Ids {
    let count = |kind: IdKind| kind.mapped().iter().map(|range| range.end - range.start).sum::<u64>();
    match (count(IdKind::User), count(IdKind::Group)) {
        (users, _) if users == u64::from(u32::MAX) => Ids::Host,
        (users @ 2.., groups @ 2..) => Ids::Subordinate { users, groups },
        _ => Ids::Single {
            reason: WHY_SINGLE
                .get()
                .map_or("Overply was started in such a namespace", String::as_str)
                .to_owned(),
        },
    }
}

/// Makes an ordinary user root of a new user namespace, with their subordinate ids if they have some.
/// Does nothing for root. It must come before the first thread, and before any other namespace.
pub fn enter() -> io::Result<()> {
    if geteuid().is_root() {
        return Ok(());
    }
    outside::stay_behind()?;
    let own = [IdKind::User, IdKind::Group].map(|kind| (kind, kind.own()));
    let commands = map_commands();
    // SAFETY: only `FILES` can make unsharing unsound, by splitting the descriptor table.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER) }?;
    let Err(reason) = commands.and_then(|commands| commands.iter().try_for_each(run_map_command)) else {
        return Ok(());
    };
    WHY_SINGLE.get_or_init(|| reason);
    for (kind, id) in own.into_iter().filter(|(kind, _)| kind.mapped().is_empty()) {
        fs::write("/proc/self/setgroups", "deny")
            .and_then(|()| fs::write(format!("/proc/self/{}_map", kind.word()), format!("0 {id} 1")))?;
    }
    Ok(())
}

/// `newuidmap` and `newgidmap` for this process, or why there is nothing to map.
fn map_commands() -> Result<Vec<Command>, String> {
    let uid = IdKind::User.own();
    let name = user_name(uid).unwrap_or_else(|| uid.to_string());
    let command = |kind: IdKind| {
        let path = format!("/etc/sub{}", kind.word());
        let text = fs::read(&path).unwrap_or_default();
        let ranges =
            subordinate_ranges(&String::from_utf8_lossy(&text), [&name, &uid.to_string()], kind.own());
        if ranges.is_empty() {
            return Err(format!("{path} gives {} no subordinate ids", name.escape_debug()));
        }
        let mut command = Command::new(format!("new{}map", kind.word()));
        command.arg(getpid().as_raw_nonzero().to_string()).args(["0", &kind.own().to_string(), "1"]);
        let mut inside = 1;
        for range in ranges {
            command.args([inside, range.start, range.end - range.start].map(|number| number.to_string()));
            inside += range.end - range.start;
        }
        Ok(command)
    };
    [IdKind::User, IdKind::Group].into_iter().map(command).collect()
}

/// The kernel refuses a map that names an id twice, so a range that would is left out.
fn subordinate_ranges(text: &str, owners: [&str; 2], own: u32) -> Vec<Range<u64>> {
    let parse = |line: &str| {
        let mut fields = line.trim_start_matches('\u{feff}').trim().split(':');
        fields.next().filter(|owner| owners.contains(owner))?;
        let mut number = || fields.next()?.parse::<u32>().ok().map(u64::from);
        let first = number()?;
        Some(first..first + number()?).filter(|range| !range.is_empty() && !range.contains(&own.into()))
    };
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for range in text.lines().filter_map(parse).take(MAX_RANGES) {
        if ranges.iter().all(|other| other.end <= range.start || range.end <= other.start) {
            ranges.push(range);
        }
    }
    ranges
}

fn user_name(uid: u32) -> Option<String> {
    // SAFETY: there is one thread, so nothing overwrites the C library's entry before its name is copied.
    unsafe {
        libc::getpwuid(uid).as_ref().map(|entry| CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned())
    }
}

/// These set-uid programs work only outside the namespace.
fn run_map_command(command: &Command) -> Result<(), String> {
    let program = command.get_program().to_string_lossy().into_owned();
    match outside::output(command, &[]) {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim().escape_debug()
        )),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(format!("{program} is not installed (it is in the package uidmap)"))
        }
        Err(error) => Err(format!("{program} could not be started: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_found_by_name_or_number_and_never_overlap() {
        let text = "\u{feff}me:100000:65536\r\nyou:200000:9\n1000:300000:10\nme:100005:3\nme:990:20\nme:x:1\nme:7:0\n";
        assert_eq!(subordinate_ranges(text, ["me", "1000"], 1000), [100_000..165_536, 300_000..300_010]);
    }
}
