//! Loop devices, and the calls that manage the XFS filesystem on one.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

const LOOP_GET_STATUS64: u32 = 0x4c05;
const LOOP_CONFIGURE: u32 = 0x4c0a;
const LOOP_CTL_GET_FREE: u32 = 0x4c82;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
const FITRIM: u32 = 0xc018_5879;
const XFS_IOC_SET_RESBLKS: u32 = 0xc010_5872;
const XFS_IOC_GET_RESBLKS: u32 = 0x8010_5873;

/// `struct loop_info64`.
#[repr(C)]
#[derive(Default)]
struct Info {
    device: u64,
    inode: u64,
    geometry: [u64; 3],
    number_and_encryption: [u32; 3],
    flags: u32,
    names_and_keys: [u64; 22],
}

/// `struct loop_config`.
#[repr(C)]
#[derive(Default)]
struct Config {
    fd: u32,
    block_size: u32,
    info: Info,
    reserved: [u64; 8],
}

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
}

impl LoopDevice {
    /// Attaches `backing` to a free device, which shares its open file, locks included.
    pub fn attach(backing: &File, block_size: u32) -> io::Result<Self> {
        const ATTEMPTS: u32 = 100;
        let control = OpenOptions::new().read(true).write(true).open("/dev/loop-control")?;
        for _ in 0..ATTEMPTS {
            // SAFETY: this request has no argument.
            let number = unsafe { ioctl(&control, LOOP_CTL_GET_FREE, &mut ()) }?;
            let attached = Self::open(format!("loop{number}"), true).and_then(|device| {
                let info = Info { flags: LO_FLAGS_AUTOCLEAR, ..Info::default() };
                let mut config =
                    Config { fd: backing.as_raw_fd() as u32, block_size, info, ..Config::default() };
                // SAFETY: `Config` is this request's structure.
                unsafe { ioctl(&device.file, LOOP_CONFIGURE, &mut config) }.map(|_| device)
            });
            // Another process may have taken the same device first.
            if !attached.as_ref().is_err_and(|e| matches!(e.raw_os_error(), Some(libc::EBUSY | libc::ENXIO)))
            {
                return attached;
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }

    /// The device to which `backing` is attached, if we can see it.
    pub fn find(backing: &File) -> io::Result<Option<Self>> {
        let wanted = backing.metadata()?;
        let attached =
            std::fs::read_dir("/sys/block")?.flatten().filter(|entry| entry.path().join("loop").exists());
        let mut devices =
            attached.filter_map(|entry| Self::open(entry.file_name().into_string().ok()?, false).ok());
        Ok(devices.find(|device| {
            let mut info = Info::default();
            // SAFETY: `Info` is this request's structure.
            unsafe { ioctl(&device.file, LOOP_GET_STATUS64, &mut info) }.is_ok()
                && (info.device, info.inode) == (wanted.dev(), wanted.ino())
        }))
    }

    fn open(name: String, write: bool) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(write).open(format!("/dev/{name}"))?;
        Ok(Self { name, file })
    }

    /// Such as `loop3`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> PathBuf {
        format!("/dev/{}", self.name).into()
    }
}

/// Discards every free block of the filesystem that holds `directory`.
pub fn trim(directory: &File) -> io::Result<()> {
    // SAFETY: struct fstrim_range is a start, a length and a minimum, of 64 bits each.
    unsafe { ioctl(directory, FITRIM, &mut [0, u64::MAX, 0]) }.map(drop)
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
