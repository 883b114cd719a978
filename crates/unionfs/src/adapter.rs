//! The only code that knows `fuser`: it translates requests and replies.
//!
//! Every change comes through the kernel, so the kernel may cache everything for ever. Requests that need
//! no answer (open, opendir, flush, and fsync on a volatile layer) get ENOSYS once, and are never sent again.
//! Locks are left to the kernel.

mod convert;
mod reply;

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, Config, Errno, FileHandle, Filesystem, Forget, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr,
    Request, Session, SessionACL, TimeOrNow, WriteFlags,
};
use rustix::fs::{FallocateFlags, FileType, XattrFlags};

use self::convert::{FOREVER, attr, attr_lifetime, device, new_inode, timestamp};
use self::reply::{NoReply, Reply};
use crate::Durability;
use crate::attributes::NewAttributes;
use crate::error::Answer;
use crate::names::NewInode;
use crate::pace::Pace;
use crate::server::Server;
use crate::state::State;
use crate::workers::Workers;

const MAX_WRITE_BYTES: u32 = 1 << 20;
const SEEK_HOLE: i32 = 4;

/// One thread takes all requests: most need only memory, and waking a second would cost more than they do.
pub(crate) struct Adapter {
    server: Arc<Server>,
    pace: Pace,
    workers: Workers,
}

/// Answers the kernel's greeting on `device`, which has been mounted.
pub(crate) fn connect(server: Arc<Server>, device: &OwnedFd) -> io::Result<Session<Adapter>> {
    let adapter = Adapter { server, pace: Pace::new(device.try_clone()?), workers: Workers::start()? };
    Session::from_fd(adapter, device.try_clone()?, SessionACL::All, Config::default())
}

impl Adapter {
    fn answer<T>(&self, reply: impl Reply<T>, request: impl FnOnce(&mut State) -> Answer<T>) {
        reply.send(self.server.serve(request));
        self.pace.linger();
    }

    fn release(&self, references: impl IntoIterator<Item = (u64, u64)>) {
        self.answer(NoReply, |state| {
            references.into_iter().for_each(|(ino, lookups)| state.forget(ino, lookups));
            Ok(())
        });
    }

    fn sync(&self, reply: ReplyEmpty) {
        match self.server.durability {
            Durability::Volatile => reply.error(Errno::ENOSYS),
            Durability::Durable => {
                let server = self.server.clone();
                self.workers.run(move || reply.send(server.sync()));
            }
        }
    }
}

fn is_root(request: &Request) -> bool {
    request.uid() == Some(0)
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let needed = InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_NO_OPEN_SUPPORT
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        // With KILLPRIV_V2 the kernel asks for a file's capabilities once, not before every write.
        let wanted = InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS
            | InitFlags::FUSE_HANDLE_KILLPRIV_V2;
        config.add_capabilities(needed | (wanted & config.capabilities())).map_err(|missing| {
            io::Error::other(format!("the kernel's FUSE lacks {missing:?}; Linux 5.1 has it"))
        })?;
        config.set_max_write(MAX_WRITE_BYTES).map(drop).map_err(|_| io::ErrorKind::InvalidInput.into())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.answer(reply, |state| state.look_up(parent.0, name.as_bytes()));
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.release([(ino.0, lookups)]);
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        self.release(nodes.iter().map(|node| (node.ino().0, node.nlookup())));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.answer(reply, |state| state.stat(ino.0));
    }

    fn setattr(
        &self,
        request: &Request,
        ino: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        atime: Option<TimeOrNow>,
        mtime: Option<TimeOrNow>,
        _ctime: Option<SystemTime>,
        _: Option<FileHandle>,
        _crtime: Option<SystemTime>,
        _chgtime: Option<SystemTime>,
        _bkuptime: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        drop_set_id: bool,
        reply: ReplyAttr,
    ) {
        let (atime, mtime) = (atime.map(timestamp), mtime.map(timestamp));
        let new = NewAttributes { mode, uid, gid, size, atime, mtime, drop_set_id };
        self.answer(reply, |state| state.set_attributes(ino.0, &new, is_root(request)));
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.answer(reply, |state| state.link_target(ino.0));
    }

    fn mknod(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        rdev: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new = NewInode { device: device(rdev), ..new_inode(FileType::from_raw_mode(mode), mode, owner) };
        self.answer(reply, |state| state.create(parent.0, name.as_bytes(), new));
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new = new_inode(FileType::Directory, mode, owner);
        self.answer(reply, |state| state.create(parent.0, name.as_bytes(), new));
    }

    fn symlink(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new =
            NewInode { target: target.as_os_str().as_bytes(), ..new_inode(FileType::Symlink, 0o777, owner) };
        self.answer(reply, |state| state.create(parent.0, name.as_bytes(), new));
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        _flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let new = new_inode(FileType::RegularFile, mode, owner);
        self.answer(reply, |state| state.create(parent.0, name.as_bytes(), new));
    }

    fn tmpfile(
        &self,
        _: &Request,
        parent: INodeNo,
        mode: u32,
        _umask: u32,
        _flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let new = new_inode(FileType::RegularFile, mode, owner);
        self.answer(reply, |state| state.create_temporary(parent.0, new));
    }

    fn link(&self, _: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.answer(reply, |state| state.link(ino.0, parent.0, name.as_bytes()));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.answer(reply, |state| state.remove(parent.0, name.as_bytes()));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.unlink(request, parent, name, reply);
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (from, to) = ((parent.0, name.as_bytes()), (new_parent.0, new_name.as_bytes()));
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        self.answer(reply, |state| state.rename(from, to, flags));
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn read(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let mut read =
            match self.server.serve(|state| state.read(ino.0, offset..offset.saturating_add(size.into()))) {
                Ok(read) => read,
                Err(errno) => return reply.send(Err(errno)),
            };
        if read.fill_from_cache(&*self.server.reader) {
            reply.send(Ok(read.buffer));
            self.pace.linger();
        } else {
            let server = self.server.clone();
            self.workers.run(move || reply.send(server.read_lower(read)));
        }
    }

    fn write(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        flags: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        if flags.contains(WriteFlags::FUSE_WRITE_CACHE) {
            self.server.mapped_writes.fetch_add(1, Ordering::SeqCst);
        }
        self.answer(reply, |state| {
            state.write(ino.0, offset, bytes)?;
            if flags.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID) {
                state.table.inode(ino.0)?.drop_set_id();
            }
            state.touch(ino.0, true).map(|()| bytes.len())
        });
    }

    fn fallocate(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let flags = FallocateFlags::from_bits_retain(mode.cast_unsigned());
        self.answer(reply, |state| state.allocate(ino.0, offset..offset.saturating_add(length), flags));
    }

    fn lseek(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        self.answer(reply, |state| state.seek(ino.0, offset.cast_unsigned(), whence == SEEK_HOLE));
    }

    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _data_only: bool, reply: ReplyEmpty) {
        self.sync(reply);
    }

    fn fsyncdir(&self, _: &Request, _: INodeNo, _: FileHandle, _data_only: bool, reply: ReplyEmpty) {
        self.sync(reply);
    }

    fn readdirplus(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let listed = self.server.serve(|state| {
            state.list(ino.0, offset as usize, |next, name, stat| {
                let (ino, name, lifetime) = (INodeNo(stat.ino), OsStr::from_bytes(name), attr_lifetime(stat));
                !reply.add_with_ttls(ino, next as u64, name, &lifetime, &FOREVER, &attr(stat), Generation(0))
            })
        });
        reply.send(listed);
        self.pace.linger();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        self.answer(reply, |state| Ok(state.data.host.space()?));
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        self.answer(reply, |state| Ok((state.xattr(ino.0, name.as_bytes())?, room)));
    }

    fn listxattr(&self, request: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        self.answer(reply, |state| Ok((state.xattr_names(ino.0, is_root(request))?, room)));
    }

    fn setxattr(
        &self,
        _: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _position: u32,
        reply: ReplyEmpty,
    ) {
        let flags = XattrFlags::from_bits_retain(flags.cast_unsigned());
        self.answer(reply, |state| state.set_xattr(ino.0, name.as_bytes(), value, flags));
    }

    fn removexattr(&self, _: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.answer(reply, |state| state.remove_xattr(ino.0, name.as_bytes()));
    }
}
