//! The only code that knows `fuser`: it translates requests and replies.
//!
//! Every change comes through the kernel, so the kernel may cache everything for ever. Requests that need
//! no answer (open, opendir, flush, and fsync on a volatile layer) get ENOSYS once, and are never sent again.
//! Locks are left to the kernel.

mod convert;

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, Config, Errno, FileHandle, Filesystem, Generation, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr, Request, Session,
    SessionACL, TimeOrNow, WriteFlags,
};
use rustix::fs::{FallocateFlags, FileType, XattrFlags};

use self::convert::{
    FOREVER, attr, attr_lifetime, device, errno, new_inode, send_attr, send_created, send_empty, send_entry,
    send_xattr, timestamp,
};
use crate::Durability;
use crate::attributes::NewAttributes;
use crate::names::{MAX_NAME_BYTES, NewInode};
use crate::server::Server;

const MAX_THREADS: usize = 4;
const MAX_WRITE_BYTES: u32 = 1 << 20;
const SEEK_HOLE: i32 = 4;

pub(crate) struct Adapter(Arc<Server>);

/// Answers the kernel's greeting on `device`, which has just been mounted.
pub(crate) fn connect(server: Arc<Server>, device: OwnedFd) -> io::Result<Session<Adapter>> {
    let mut config = Config::default();
    config.n_threads =
        Some(std::thread::available_parallelism().map_or(2, usize::from).clamp(2, MAX_THREADS));
    Session::from_fd(Adapter(server), device, SessionACL::All, config)
}

impl Adapter {
    fn sync(&self, reply: ReplyEmpty) {
        match self.0.durability {
            Durability::Volatile => reply.error(Errno::ENOSYS),
            Durability::Durable => send_empty(reply, self.0.sync()),
        }
    }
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
        let _ = config.set_max_write(MAX_WRITE_BYTES);
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.0.serve(|state| state.look_up(parent.0, name.as_bytes())).transpose() {
            Some(found) => send_entry(reply, found),
            None => reply.entry(&FOREVER, &convert::ABSENT, Generation(0)),
        }
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        let _ = self.0.serve(|state| {
            state.forget(ino.0, lookups);
            Ok(())
        });
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        send_attr(reply, self.0.serve(|state| state.stat(ino.0)));
    }

    fn setattr(
        &self,
        _: &Request,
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
        send_attr(reply, self.0.serve(|state| state.set_attributes(ino.0, &new)));
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        match self.0.serve(|state| state.link_target(ino.0)) {
            Ok(target) => reply.data(&target),
            Err(error) => reply.error(errno(error)),
        }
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
        send_entry(reply, self.0.serve(|state| state.create(parent.0, name.as_bytes(), new)));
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
        send_entry(reply, self.0.serve(|state| state.create(parent.0, name.as_bytes(), new)));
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
        send_entry(reply, self.0.serve(|state| state.create(parent.0, name.as_bytes(), new)));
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
        send_created(reply, self.0.serve(|state| state.create(parent.0, name.as_bytes(), new)));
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
        send_created(reply, self.0.serve(|state| state.create_temporary(parent.0, new)));
    }

    fn link(&self, _: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        send_entry(reply, self.0.serve(|state| state.link(ino.0, parent.0, name.as_bytes())));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        send_empty(reply, self.0.serve(|state| state.remove(parent.0, name.as_bytes())));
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
        send_empty(reply, self.0.serve(|state| state.rename(from, to, flags)));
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
        match self.0.read(ino.0, offset..offset.saturating_add(size.into())) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(errno(error)),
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
        let written = self.0.serve(|state| {
            state.write(ino.0, offset, bytes)?;
            if flags.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID) {
                state.table.inode(ino.0)?.drop_set_id();
            }
            state.touch(ino.0, true)
        });
        match written {
            Ok(()) => reply.written(bytes.len() as u32),
            Err(error) => reply.error(errno(error)),
        }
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
        send_empty(
            reply,
            self.0.serve(|state| state.allocate(ino.0, offset..offset.saturating_add(length), flags)),
        );
    }

    fn lseek(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        match self.0.serve(|state| state.seek(ino.0, offset.cast_unsigned(), whence == SEEK_HOLE)) {
            Ok(found) => reply.offset(found.cast_signed()),
            Err(error) => reply.error(errno(error)),
        }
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
        let listed = self.0.serve(|state| {
            state.list(ino.0, offset as usize, |next, name, stat| {
                let (ino, name, lifetime) = (INodeNo(stat.ino), OsStr::from_bytes(name), attr_lifetime(stat));
                !reply.add_with_ttls(ino, next as u64, name, &lifetime, &FOREVER, &attr(stat), Generation(0))
            })
        });
        match listed {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        match self.0.serve(|state| Ok(state.data.host.space()?)) {
            Ok(host) => reply.statfs(
                host.f_blocks,
                host.f_bfree,
                host.f_bavail,
                host.f_files,
                host.f_ffree,
                host.f_bsize as u32,
                MAX_NAME_BYTES as u32,
                host.f_frsize as u32,
            ),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        send_xattr(reply, room, self.0.serve(|state| state.xattr(ino.0, name.as_bytes())));
    }

    fn listxattr(&self, request: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        send_xattr(reply, room, self.0.serve(|state| state.xattr_names(ino.0, request.uid() == Some(0))));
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
        send_empty(reply, self.0.serve(|state| state.set_xattr(ino.0, name.as_bytes(), value, flags)));
    }

    fn removexattr(&self, _: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        send_empty(reply, self.0.serve(|state| state.remove_xattr(ino.0, name.as_bytes())));
    }
}
