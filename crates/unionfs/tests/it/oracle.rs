//! The same random operations on a stack of layers and on a plain directory.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt, lchown, symlink};
use std::path::Path;

use overply_testkit::{Listing, Random};
use overply_tree::diff;
use overply_unionfs::Durability;
use rustix::fs::{CWD, FallocateFlags, RenameFlags, XattrFlags};

use crate::stack::Stack;

/// Links are made only in the last layer: those of earlier layers separate on purpose.
fn operate(root: &Path, random: &mut Random, may_link: bool) -> io::Result<()> {
    let (path, other) = (root.join(random.path()), root.join(random.path()));
    let (offset, length, byte) = (random.below(30_000), 1 + random.below(9_000), random.below(256) as u8);
    let open = |create| File::options().write(true).create(create).truncate(false).open(&path);
    let rename = |flags| Ok(rustix::fs::renameat_with(CWD, &path, CWD, &other, flags)?);
    match random.below(20) {
        0..=3 => fs::create_dir(&path),
        4..=8 => {
            open(true)?.write_all_at(&(0..length).map(|i| byte ^ (i % 251) as u8).collect::<Vec<_>>(), offset)
        }
        9 => open(false)?.set_len(offset),
        10 => {
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            Ok(rustix::fs::fallocate(open(false)?, punch, offset, length)?)
        }
        11 => fs::remove_file(&path),
        12 if byte < 64 => fs::remove_dir_all(&path),
        12 => fs::remove_dir(&path),
        13 => fs::rename(&path, &other),
        14 => rename(if byte < 64 { RenameFlags::NOREPLACE } else { RenameFlags::EXCHANGE }),
        15 => fs::set_permissions(&path, fs::Permissions::from_mode(offset as u32 & 0o7777)),
        16 => lchown(&path, Some(byte.into()), Some(length as u32)),
        17 if byte < 64 => Ok(rustix::fs::lremovexattr(&path, "user.colour")?),
        17 => Ok(rustix::fs::lsetxattr(&path, "user.colour", &[byte], XattrFlags::empty())?),
        18 if may_link => fs::hard_link(&path, &other),
        _ => symlink("nowhere/at/all", &path),
    }
}

#[test]
fn random_operations_give_what_a_plain_directory_gives() {
    for seed in 0..4 {
        let Some(mut stack) = Stack::new() else { return };
        let plain = stack.home.join("plain");
        fs::create_dir(&plain).unwrap();
        let mut random = Random(seed);
        for layer in 0..5 {
            let durability = if (layer + seed) % 2 == 0 { Durability::Durable } else { Durability::Volatile };
            let mut mount = stack.mount(durability);
            for step in 0..200 {
                let run =
                    |root, random| operate(root, random, layer == 4).map_err(|error| error.raw_os_error());
                let mut same_random = random.clone();
                let (found, expected) = (run(&stack.root, &mut same_random), run(&plain, &mut random));
                assert_eq!(found, expected, "seed {seed}, layer {layer}, step {step}");
                if step == 100 {
                    let finished = mount.finish().unwrap();
                    let read = stack.layer.read().unwrap();
                    assert_eq!(diff(&finished.tree, &read.tree).unwrap(), []);
                    assert_eq!(finished.effects, read.effects);
                    mount = stack.mount(durability);
                }
            }
            stack.seal(mount);
            let _fresh = stack.mount(Durability::Volatile);
            Listing::of(&stack.root).assert_same(&Listing::of(&plain));
        }
    }
}
