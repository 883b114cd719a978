//! Random changes to a directory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use overply_testkit::Random;
use rustix::fs::{AtFlags, CWD, FileType, Mode, RenameFlags, Timespec, Timestamps, XattrFlags};

/// Version 2 of the attribute, granting `CAP_NET_RAW`.
const CAPABILITY: [u8; 20] = [1, 0, 0, 2, 0, 0x20, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    MakeDirectory,
    Create,
    Append,
    Overwrite,
    Truncate,
    OpenForWriting,
    Delete,
    Recreate,
    ChangeType,
    Rename,
    Swap,
    Link,
    Symlink,
    MakeNode,
    Chmod,
    Chown,
    Touch,
    SetXattr,
    RemoveXattr,
    SetCapability,
}

use Action::*;

const NEW_NAMES: [Action; 7] =
    [MakeDirectory, MakeDirectory, MakeDirectory, Create, Create, Symlink, MakeNode];
const NAME_CHANGES: [Action; 9] = [Rename, Rename, Rename, Swap, Link, Link, Delete, Recreate, ChangeType];
const DATA_CHANGES: [Action; 4] = [Append, Overwrite, Truncate, OpenForWriting];
const META_CHANGES: [Action; 6] = [Chmod, Chown, Touch, SetXattr, RemoveXattr, SetCapability];

#[derive(Debug)]
pub struct Operation {
    action: Action,
    path: PathBuf,
    other: PathBuf,
    number: u64,
}

impl Operation {
    /// Mostly one that succeeds in `root`. With `long_names`, the third level lies past 256 bytes.
    pub fn choose(random: &mut Random, root: &Path, long_names: bool) -> Self {
        let groups: [&[Action]; 6] =
            [&NEW_NAMES, &NEW_NAMES, &NAME_CHANGES, &NAME_CHANGES, &DATA_CHANGES, &META_CHANGES];
        let group = *random.pick(&groups);
        let action = *random.pick(group);
        let mut path = |should_exist: bool| {
            let mut candidate = PathBuf::new();
            for _ in 0..8 {
                candidate = random
                    .path()
                    .split('/')
                    .map(|name| name.repeat(if long_names { 100 } else { 1 }))
                    .collect();
                let full = root.join(&candidate);
                if full.parent().unwrap().is_dir() && full.symlink_metadata().is_ok() == should_exist {
                    break;
                }
            }
            candidate
        };
        let (path, other) = (path(!NEW_NAMES.contains(&action)), path(action == Swap));
        let other = if action == Rename && !long_names && random.below(3) == 0 {
            random.path().into()
        } else {
            other
        };
        Self { action, path, other, number: random.below(20_000) }
    }

    /// OverlayFS may refuse this with EXDEV, as it does under Docker.
    pub fn moves_directory(&self, root: &Path) -> bool {
        let is_directory = |path| root.join(path).is_dir();
        match self.action {
            Rename => is_directory(&self.path),
            Swap => is_directory(&self.path) || is_directory(&self.other),
            _ => false,
        }
    }

    pub fn apply(&self, root: &Path) -> io::Result<()> {
        let (path, other, number) = (root.join(&self.path), root.join(&self.other), self.number);
        // Few sizes, so that different contents often have the same one.
        let bytes: Vec<u8> = (0..number % 4 * 2500).map(|index| (number + index % 251) as u8).collect();
        let is_special = path.symlink_metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        // FUSE cannot tell root's write to a file with both from `chown(-1, -1)`, and drops the set-id bits too.
        let is_doubly_privileged = rustix::fs::lgetxattr(&path, "security.capability", &mut [0; 32]).is_ok()
            && path.metadata()?.permissions().mode() & 0o6000 != 0;
        if (is_special || is_doubly_privileged)
            && (self.action == Create || DATA_CHANGES.contains(&self.action))
        {
            return Ok(());
        }
        let open = || File::options().write(true).open(&path);
        let set_xattr = |name, value| Ok(rustix::fs::lsetxattr(&path, name, value, XattrFlags::empty())?);
        match self.action {
            MakeDirectory => fs::create_dir(&path),
            Create => fs::write(&path, bytes),
            Append => File::options().append(true).open(&path)?.write_all(&bytes),
            Overwrite => open()?.write_all_at(&bytes[..bytes.len() / 8], number / 4),
            Truncate => open()?.set_len(number % 3 * number / 2),
            OpenForWriting => open().map(drop),
            Delete => remove(&path),
            Recreate | ChangeType => {
                let becomes_directory = path.is_dir() == (self.action == Recreate);
                remove(&path)?;
                if becomes_directory { fs::create_dir(&path) } else { fs::write(&path, bytes) }
            }
            Rename => fs::rename(&path, &other),
            Swap => Ok(rustix::fs::renameat_with(CWD, &path, CWD, &other, RenameFlags::EXCHANGE)?),
            Link => fs::hard_link(&path, &other),
            Symlink => symlink(format!("nowhere/{number}"), &path),
            MakeNode => {
                let kind = if number % 2 == 0 { FileType::Fifo } else { FileType::CharacterDevice };
                Ok(rustix::fs::mknodat(CWD, &path, kind, Mode::RUSR, rustix::fs::makedev(1, 3))?)
            }
            Chmod => fs::set_permissions(&path, fs::Permissions::from_mode(number as u32 & 0o7777)),
            Chown => lchown(&path, Some(number as u32 % 3), Some(number as u32 % 5 * 1000)),
            Touch => {
                let time = Timespec { tv_sec: 1_000_000_000 + number as i64 % 2, tv_nsec: 0 };
                let times = Timestamps { last_access: time, last_modification: time };
                Ok(rustix::fs::utimensat(CWD, &path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
            }
            SetXattr => set_xattr("user.colour", &number.to_le_bytes()[..]),
            RemoveXattr => Ok(rustix::fs::lremovexattr(&path, "user.colour")?),
            SetCapability if path.is_file() => set_xattr("security.capability", &CAPABILITY[..]),
            SetCapability => Ok(()),
        }
    }
}

fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}
