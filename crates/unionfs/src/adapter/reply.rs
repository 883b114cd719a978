//! One way to send any kind of reply.

use fuser::{
    FileHandle, FopenFlags, Generation, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory,
    ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLseek, ReplyStatfs, ReplyWrite, ReplyXattr,
};
use rustix::fs::StatVfs;
use rustix::io::Errno;

use super::convert::{ABSENT, FOREVER, attr, attr_lifetime};
use crate::attributes::Stat;
use crate::names::MAX_NAME_BYTES;

pub(super) trait Reply<T> {
    fn send(self, result: Result<T, Errno>);
}

/// For requests that the kernel wants no answer to. The server keeps a failure for the end of the mount.
pub(super) struct NoReply;

impl Reply<()> for NoReply {
    fn send(self, _: Result<(), Errno>) {}
}

macro_rules! reply {
    ($reply:ident: $Reply:ty, $value:tt: $Value:ty => $send:expr) => {
        impl Reply<$Value> for $Reply {
            fn send(self, result: Result<$Value, Errno>) {
                let $reply = self;
                match result {
                    Ok($value) => $send,
                    Err(errno) => $reply.error(fuser::Errno::from_i32(errno.raw_os_error())),
                }
            }
        }
    };
}

reply!(reply: ReplyEmpty, (): () => reply.ok());
reply!(reply: ReplyDirectory, (): () => reply.ok());
reply!(reply: ReplyDirectoryPlus, (): () => reply.ok());
reply!(reply: ReplyAttr, stat: Stat => reply.attr(&attr_lifetime(&stat), &attr(&stat)));
reply!(reply: ReplyData, bytes: Vec<u8> => reply.data(&bytes));
reply!(reply: ReplyWrite, length: usize => reply.written(length as u32));
reply!(reply: ReplyLseek, offset: u64 => reply.offset(offset.cast_signed()));
reply!(reply: ReplyEntry, stat: Stat => reply.send(Ok(Some(stat))));

reply!(reply: ReplyEntry, found: Option<Stat> => match found {
    Some(stat) => reply.entry_with_ttls(&attr_lifetime(&stat), &FOREVER, &attr(&stat), Generation(0)),
    None => reply.entry(&FOREVER, &ABSENT, Generation(0)),
});

reply!(reply: ReplyCreate, stat: Stat => {
    let flags = FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH;
    reply.created(&FOREVER, &attr(&stat), Generation(0), FileHandle(0), flags);
});

// A caller that has no room at all asks for the size.
reply!(reply: ReplyXattr, (bytes, room): (Vec<u8>, u32) => match room as usize {
    0 => reply.size(bytes.len() as u32),
    room if bytes.len() <= room => reply.data(&bytes),
    _ => reply.error(fuser::Errno::ERANGE),
});

reply!(reply: ReplyStatfs, host: StatVfs => {
    let StatVfs { f_blocks, f_bfree, f_bavail, f_files, f_ffree, f_bsize, f_frsize, .. } = host;
    let name_bytes = MAX_NAME_BYTES as u32;
    reply.statfs(f_blocks, f_bfree, f_bavail, f_files, f_ffree, f_bsize as u32, name_bytes, f_frsize as u32);
});
