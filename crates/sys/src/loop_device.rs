//! Loop devices, and the calls that manage the XFS filesystem on one.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use linux_raw_sys::general::fstrim_range;
use linux_raw_sys::ioctl::FITRIM;
use linux_raw_sys::loop_device::{
    LO_FLAGS_AUTOCLEAR, LOOP_CONFIGURE, LOOP_CTL_GET_FREE, LOOP_GET_STATUS64, loop_config, loop_info64,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

// The kernel does not export XFS's header, so linux-raw-sys lacks these.
const XFS_IOC_SET_RESBLKS: u32 = 0xc010_5872;
const XFS_IOC_GET_RESBLKS: u32 = 0x8010_5873;

/// # Safety
/// `T` must have the layout that `request` reads and writes.
unsafe fn ioctl<T>(file: &File, request: u32, argument: &mut T) -> io::Result<i32> {
    // SAFETY: the caller vouches for the layout.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), request as _, std::ptr::from_mut(argument)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// An open loop device. It detaches itself once nothing has it open or mounted.
#[derive(Debug)]
pub struct LoopDevice {
    name: String,
    file: File,
    /// Tells apart the devices of one file.
    pub generation: u32,
}

/// The devices to which a file is attached.
#[derive(Debug)]
pub struct Attached {
    pub newest: Option<LoopDevice>,
    /// False if there are devices that this process may not look at.
    pub is_certain: bool,
}

impl LoopDevice {
    /// Attaches `backing` to a free device, which shares its open file, locks included.
    pub fn attach(backing: &File, block_size: u32, generation: u32) -> io::Result<Self> {
        const ATTEMPTS: u32 = 100;
        let control = OpenOptions::new().read(true).write(true).open("/dev/loop-control")?;
        for _ in 0..ATTEMPTS {
            // SAFETY: this request has no argument.
            let number = unsafe { ioctl(&control, LOOP_CTL_GET_FREE, &mut ()) }?;
            let attached = Self::open(format!("loop{number}"), true).and_then(|device| {
                // SAFETY: it holds only integers.
                let mut config: loop_config = unsafe { std::mem::zeroed() };
                (config.fd, config.block_size) = (backing.as_raw_fd() as u32, block_size);
                config.info.lo_flags = LO_FLAGS_AUTOCLEAR as u32;
                // The kernel only keeps this name, and has the true one in /sys.
                write!(&mut config.info.lo_file_name[..], "{generation}")?;
                // SAFETY: `loop_config` is this request's structure.
                unsafe { ioctl(&device.file, LOOP_CONFIGURE, &mut config) }
                    .map(|_| Self { generation, ..device })
            });
            // Another process may have taken the same device first.
            if !attached.as_ref().is_err_and(|e| matches!(e.raw_os_error(), Some(libc::EBUSY | libc::ENXIO)))
            {
                return attached;
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }

    pub fn find(backing: &File) -> io::Result<Attached> {
        let wanted = backing.metadata()?;
        let (mut devices, mut is_certain) = (Vec::new(), true);
        for entry in
            std::fs::read_dir("/sys/block")?.flatten().filter(|entry| entry.path().join("loop").exists())
        {
            let found =
                Self::open(entry.file_name().to_string_lossy().into_owned(), false).and_then(|device| {
                    // SAFETY: it holds only integers.
                    let mut info: loop_info64 = unsafe { std::mem::zeroed() };
                    // SAFETY: `loop_info64` is this request's structure.
                    unsafe { ioctl(&device.file, LOOP_GET_STATUS64, &mut info) }.map(|_| (device, info))
                });
            match found {
                Ok((device, info)) if (info.lo_device, info.lo_inode) == (wanted.dev(), wanted.ino()) => {
                    let name = String::from_utf8_lossy(&info.lo_file_name);
                    devices.push(Self {
                        generation: name.trim_end_matches('\0').parse().unwrap_or(0),
                        ..device
                    });
                }
                // Unless it has been detached meanwhile.
                Err(error) if error.raw_os_error() != Some(libc::ENXIO) => is_certain = false,
                _ => {}
            }
        }
        Ok(Attached { newest: devices.into_iter().max_by_key(|device| device.generation), is_certain })
    }

    fn open(name: String, write: bool) -> io::Result<Self> {
        let file = match OpenOptions::new().read(true).write(write).open(format!("/dev/{name}")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => open_own_node(&name),
            opened => opened,
        };
        Ok(Self { name, file: file?, generation: 0 })
    }

    /// Such as `loop3`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// For mounting it.
    pub fn path(&self) -> PathBuf {
        let usual = PathBuf::from(format!("/dev/{}", self.name));
        if usual.exists() { usual } else { format!("/proc/self/fd/{}", self.file.as_raw_fd()).into() }
    }
}

/// A container's /dev lacks the devices that are younger than itself. The node goes into a filesystem in memory
/// that is mounted nowhere.
fn open_own_node(name: &str) -> io::Result<File> {
    let numbers = std::fs::read_to_string(format!("/sys/block/{name}/dev"))?;
    let numbers =
        numbers.trim().split_once(':').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    let (major, minor) = numbers.ok_or(io::ErrorKind::InvalidData)?;
    let context = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_create(&context)?;
    let root = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    rustix::fs::mknodat(&root, name, FileType::BlockDevice, Mode::RWXU, rustix::fs::makedev(major, minor))?;
    Ok(rustix::fs::openat(&root, name, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Discards every free block of the filesystem that holds `directory`.
pub fn trim(directory: &File) -> io::Result<()> {
    // SAFETY: `fstrim_range` is this request's structure.
    unsafe { ioctl(directory, FITRIM, &mut fstrim_range { start: 0, len: u64::MAX, minlen: 0 }) }.map(drop)
}

/// How many free blocks a mounted XFS filesystem keeps from its users.
pub fn xfs_withheld_blocks(directory: &File) -> io::Result<u64> {
    let mut reserve = [0u64; 2];
    // SAFETY: struct xfs_fsop_resblks is the reserve's size and its unused part, of 64 bits each.
    unsafe { ioctl(directory, XFS_IOC_GET_RESBLKS, &mut reserve) }?;
    Ok(reserve[1])
}

/// Sets that number until the filesystem is unmounted.
pub fn xfs_withhold_blocks(directory: &File, blocks: u64) -> io::Result<()> {
    // SAFETY: as in `xfs_withheld_blocks`.
    unsafe { ioctl(directory, XFS_IOC_SET_RESBLKS, &mut [blocks, 0]) }.map(drop)
}
