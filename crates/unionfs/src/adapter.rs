//! The only code that knows `fuser`: it translates requests and replies.
//!
//! Every change comes through the kernel, so the kernel may cache everything for ever. Requests that need
//! no answer (open, opendir, flush, and fsync on a volatile layer) get ENOSYS once, and are never sent again.
//! Locks are left to the kernel.

mod convert;
mod reply;

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, Config, Errno, FileHandle, Filesystem, Forget, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs,
    ReplyWrite, ReplyXattr, Request, Session, SessionACL, TimeOrNow, WriteFlags,
};
use overply_sys::own_mount;
use rustix::fs::{FallocateFlags, FileType, XattrFlags};

use self::convert::{FOREVER, attr, attr_lifetime, device, is_in_group, is_root, new_inode, timestamp};
use self::reply::{NoReply, Reply};
use crate::acl::is_acl;
use crate::attributes::NewAttributes;
use crate::error::Answer;
use crate::ino::Ino;
use crate::names::NewInode;
use crate::pace::Pace;
use crate::server::Server;
use crate::state::State;
use crate::workers::Workers;
use crate::{Connection, Durability};

const MAX_WRITE_BYTES: u32 = 1 << 20;
const SEEK_HOLE: i32 = 4;

/// One thread takes all requests: most need only memory, and waking a second would cost more than they do.
pub(crate) struct Adapter {
    server: Arc<Server>,
    own_root: Option<PathBuf>,
    is_observed: bool,
    pace: Pace,
    workers: Workers,
}

/// Answers the kernel's greeting.
pub(crate) fn connect(server: Arc<Server>, connection: &Connection) -> io::Result<Session<Adapter>> {
    let (device, own_root) = (&connection.device, connection.own_root());
    let adapter = Adapter {
        server,
        own_root,
        is_observed: connection.is_observed,
        pace: Pace::new(device.try_clone()?),
        workers: Workers::start()?,
    };
    Session::from_fd(adapter, device.try_clone()?, SessionACL::All, Config::default())
}

fn ino_of(state: &State, number: INodeNo) -> Answer<Ino> {
    Ok(state.table.identities.ino(number.0).ok_or(rustix::io::Errno::STALE)?)
}

impl Adapter {
    fn serve<T>(
        &self,
        number: INodeNo,
        request: impl FnOnce(&mut State, Ino) -> Answer<T>,
    ) -> rustix::io::Result<T> {
        self.server.serve(|state| {
            let ino = ino_of(state, number)?;
            request(state, ino)
        })
    }

    fn answer<T>(
        &self,
        reply: impl Reply<T>,
        number: INodeNo,
        request: impl FnOnce(&mut State, Ino) -> Answer<T>,
    ) {
        let answer = self.serve(number, request);
        self.server.tidy();
        reply.send(answer);
        self.pace.linger();
    }

    /// For the requests that a full disk refuses. Those that can free space are not among them.
    fn change<T>(
        &self,
        reply: impl Reply<T>,
        number: INodeNo,
        request: impl FnOnce(&mut State, Ino) -> Answer<T>,
    ) {
        self.answer(reply, number, |state, ino| {
            state.journal.make_room()?;
            request(state, ino)
        });
    }

    fn release(&self, references: impl IntoIterator<Item = (INodeNo, u64)>) {
        self.answer(NoReply, INodeNo::ROOT, |state, _| {
            for (number, lookups) in references {
                state.forget(ino_of(state, number)?, lookups);
            }
            Ok(())
        });
    }

    /// Syncing the root stands for `syncfs`, which the kernel passes on only for fuseblk and virtiofs.
    fn sync(&self, number: INodeNo, reply: ReplyEmpty) {
        if self.server.durability == Durability::Volatile {
            return reply.error(Errno::ENOSYS);
        }
        let (server, root) = (self.server.clone(), self.own_root.clone().filter(|_| number == INodeNo::ROOT));
        self.workers.run(move || {
            if root.is_some_and(|root| own_mount::drain(&root, &server.mapped_writes).is_err()) {
                return reply.error(Errno::EIO);
            }
            reply.send(server.serve(|state| ino_of(state, number)).and_then(|ino| server.fsync(ino)));
        });
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let mut needed = InitFlags::FUSE_POSIX_ACL
            | InitFlags::FUSE_DONT_MASK
            | InitFlags::FUSE_NO_OPEN_SUPPORT
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        // It would hide which of the listed names a program goes on to look up.
        needed.set(InitFlags::FUSE_DO_READDIRPLUS, !self.is_observed);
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
        self.answer(reply, parent, |state, parent| state.look_up(parent, name.as_bytes()));
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.release([(ino, lookups)]);
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        self.release(nodes.iter().map(|node| (node.ino(), node.nlookup())));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.answer(reply, ino, |state, ino| state.stat(ino));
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
        let set = |state: &mut State, ino| state.set_attributes(ino, &new, is_root(request));
        if size.is_some() { self.answer(reply, ino, set) } else { self.change(reply, ino, set) }
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.answer(reply, ino, |state, ino| state.link_target(ino));
    }

    fn mknod(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        rdev: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new =
            NewInode { device: device(rdev), ..new_inode(FileType::from_raw_mode(mode), mode, umask, owner) };
        self.change(reply, parent, |state, parent| state.create(parent, name.as_bytes(), new));
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new = new_inode(FileType::Directory, mode, umask, owner);
        self.change(reply, parent, |state, parent| state.create(parent, name.as_bytes(), new));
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
        let new = NewInode {
            target: target.as_os_str().as_bytes(),
            ..new_inode(FileType::Symlink, 0o777, 0, owner)
        };
        self.change(reply, parent, |state, parent| state.create(parent, name.as_bytes(), new));
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        _flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let new = new_inode(FileType::RegularFile, mode, umask, owner);
        self.change(reply, parent, |state, parent| state.create(parent, name.as_bytes(), new));
    }

    fn tmpfile(
        &self,
        _: &Request,
        parent: INodeNo,
        mode: u32,
        umask: u32,
        _flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let new = new_inode(FileType::RegularFile, mode, umask, owner);
        self.change(reply, parent, |state, parent| state.create_temporary(parent, new));
    }

    fn link(&self, _: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.change(reply, ino, |state, ino| state.link(ino, ino_of(state, parent)?, name.as_bytes()));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.answer(reply, parent, |state, parent| state.remove(parent, name.as_bytes()));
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
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        self.change(reply, parent, |state, parent| {
            state.rename((parent, name.as_bytes()), (ino_of(state, new_parent)?, new_name.as_bytes()), flags)
        });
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
            match self.serve(ino, |state, ino| state.read(ino, offset..offset.saturating_add(size.into()))) {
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
        self.change(reply, ino, |state, ino| {
            state.write(ino, offset, bytes)?;
            if flags.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID) {
                state.table.inode(ino)?.drop_set_id();
            }
            state.touch(ino, true).map(|()| bytes.len())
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
        self.change(reply, ino, |state, ino| {
            state.allocate(ino, offset..offset.saturating_add(length), flags)
        });
    }

    fn lseek(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        self.answer(reply, ino, |state, ino| state.seek(ino, offset.cast_unsigned(), whence == SEEK_HOLE));
    }

    fn fsync(&self, _: &Request, ino: INodeNo, _: FileHandle, _data_only: bool, reply: ReplyEmpty) {
        self.sync(ino, reply);
    }

    fn fsyncdir(&self, _: &Request, ino: INodeNo, _: FileHandle, _data_only: bool, reply: ReplyEmpty) {
        self.sync(ino, reply);
    }

    fn readdir(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let listed = self.serve(ino, |state, ino| {
            state.list(ino, offset as usize, false, |next, name, stat| {
                !reply.add(INodeNo(stat.number), next as u64, attr(stat).kind, OsStr::from_bytes(name))
            })
        });
        reply.send(listed);
        self.pace.linger();
    }

    fn readdirplus(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let listed = self.serve(ino, |state, ino| {
            state.list(ino, offset as usize, true, |next, name, stat| {
                let (ino, name, lifetime) =
                    (INodeNo(stat.number), OsStr::from_bytes(name), attr_lifetime(stat));
                !reply.add_with_ttls(ino, next as u64, name, &lifetime, &FOREVER, &attr(stat), Generation(0))
            })
        });
        reply.send(listed);
        self.pace.linger();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        self.answer(reply, INodeNo::ROOT, |state, _| Ok(state.data.host.space()?));
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        self.answer(reply, ino, |state, ino| Ok((state.xattr(ino, name.as_bytes())?, room)));
    }

    fn listxattr(&self, request: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        self.answer(reply, ino, |state, ino| Ok((state.xattr_names(ino, is_root(request))?, room)));
    }

    fn setxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _position: u32,
        reply: ReplyEmpty,
    ) {
        let flags = XattrFlags::from_bits_retain(flags.cast_unsigned());
        self.change(reply, ino, |state, ino| match name.as_bytes() {
            name if is_acl(name) => state.set_acl(ino, name, value, |gid| is_in_group(request, gid)),
            name => state.set_xattr(ino, name, value, flags),
        });
    }

    fn removexattr(&self, _: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.change(reply, ino, |state, ino| state.remove_xattr(ino, name.as_bytes()));
    }
}
