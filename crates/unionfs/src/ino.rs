//! The key of an inode in one layer's table and journal. Programs see another number: see `identity`.

pub(crate) type Ino = u64;
pub(crate) const ROOT: Ino = 1;
