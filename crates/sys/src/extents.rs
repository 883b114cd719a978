//! How much of a file's disk space is its own.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use linux_raw_sys::ioctl::{FIEMAP_EXTENT_SHARED, FIEMAP_FLAG_SYNC, FS_IOC_FIEMAP};

const BATCH: usize = 32;

/// `struct fiemap_extent`. Neither linux-raw-sys nor libc has these two.
#[repr(C)]
#[derive(Default)]
struct Extent {
    logical: u64,
    physical: u64,
    length: u64,
    reserved: [u64; 2],
    flags: u32,
    more_reserved: [u32; 3],
}

/// `struct fiemap`, with room for its answer.
#[repr(C)]
#[derive(Default)]
struct Map {
    start: u64,
    length: u64,
    flags: u32,
    mapped: u32,
    capacity: u32,
    reserved: u32,
    extents: [Extent; BATCH],
}

/// The bytes on disk that no other file shares through a reflink.
pub fn unshared_bytes(file: &File) -> io::Result<u64> {
    let (mut start, mut bytes) = (0, 0);
    loop {
        let mut map = Map {
            start,
            length: u64::MAX - start,
            flags: FIEMAP_FLAG_SYNC,
            capacity: BATCH as u32,
            ..Map::default()
        };
        // SAFETY: `Map` is this request's structure, followed by the `capacity` extents that it may fill.
        if unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP as _, &raw mut map) } < 0 {
            // Where extents are not to be had, none is known to be shared.
            return Ok(file.metadata()?.blocks() * 512);
        }
        for extent in map.extents.iter().take(map.mapped as usize) {
            bytes += if extent.flags & FIEMAP_EXTENT_SHARED == 0 { extent.length } else { 0 };
            start = extent.logical + extent.length;
        }
        if (map.mapped as usize) < BATCH {
            return Ok(bytes);
        }
    }
}
