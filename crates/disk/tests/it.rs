//! Changes written into a real directory, and read back from it.
#![cfg(test)]

use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use overply_disk::{DiskError, HostEntry, WriteOptions, open_directory, open_file_beneath, write_changes};
use overply_tree::{
    CHUNK_BYTES, Change, ContentId, ContentReader, Device, Entry, FileData, Kind, LinkId, Meta, Placement,
    Timestamp, TreePath,
};

/// Every file is an `x` and then zeros.
struct OneByte;

impl ContentReader for OneByte {
    fn read_at(&self, _: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        buffer[0] = if offset == 0 { b'x' } else { 0 };
        Ok(())
    }
}

fn entry(mode: u32, kind: Kind) -> Entry {
    Entry::new(Meta { mtime: Timestamp { seconds: 1_600_000_000, nanos: 5 }, ..Meta::with_mode(mode) }, kind)
}

fn file(mode: u32, size: u64) -> Entry {
    entry(mode, Kind::File(FileData { size, placement: Placement::zeros(), id: None }))
}

fn write(root: &Path, entries: &[(&str, Entry)]) -> Result<Vec<Option<ContentId>>, DiskError> {
    let put = |(path, entry): &(&str, Entry)| Change::Put { path: TreePath::new(path), entry: entry.clone() };
    let options = WriteOptions { hash_all: true, ..WriteOptions::default() };
    write_changes(open_directory(root)?.as_fd(), &Vec::from_iter(entries.iter().map(put)), &OneByte, options)
}

#[test]
fn what_is_written_reads_back() {
    let root = tempfile::tempdir().unwrap();
    let entries = [
        ("directory", entry(0o1750, Kind::Directory)),
        ("file", file(0o666, 1)),
        ("link", entry(0o777, Kind::Symlink(b"/nowhere"[..].into()))),
        ("pipe", entry(0o640, Kind::Fifo)),
    ];
    assert_eq!(write(root.path(), &entries).unwrap(), [None, Some(ContentId::of(b"x")), None, None]);
    let directory = open_directory(root.path()).unwrap();
    for (name, written) in entries {
        let host =
            HostEntry::read(directory.as_fd(), std::ffi::CString::new(name).unwrap()).unwrap().unwrap();
        let found = host.to_entry(Default::default(), Placement::zeros).unwrap().unwrap();
        assert_eq!(
            (found.kind, found.meta.mode, found.meta.mtime),
            (written.kind, written.meta.mode, written.meta.mtime)
        );
    }
}

#[test]
fn hard_links_span_directories_and_leave_their_times() {
    let root = tempfile::tempdir().unwrap();
    let (linked, directory) =
        (Entry { link: Some(LinkId(7)), ..file(0o644, 1) }, entry(0o755, Kind::Directory));
    write(
        root.path(),
        &[("a", directory.clone()), ("a/1", linked.clone()), ("b", directory), ("b/2", linked)],
    )
    .unwrap();
    let look = |path| fs::metadata(root.path().join(path)).unwrap();
    assert_eq!(look("a/1").ino(), look("b/2").ino());
    assert_eq!(look("b").mtime(), 1_600_000_000);
}

#[test]
fn zeros_become_holes() {
    let (root, size) = (tempfile::tempdir().unwrap(), 64 * CHUNK_BYTES as u64);
    write(root.path(), &[("sparse", file(0o644, size))]).unwrap();
    let found = fs::metadata(root.path().join("sparse")).unwrap();
    assert_eq!(found.len(), size);
    assert!(found.blocks() * 512 < size / 8, "{} blocks", found.blocks());
}

#[test]
fn a_symlink_in_the_way_is_replaced_and_never_followed() {
    let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(outside.path().join("file"), "kept").unwrap();
    symlink(outside.path(), root.path().join("directory")).unwrap();
    symlink(outside.path().join("file"), root.path().join("file")).unwrap();
    assert!(open_file_beneath(open_directory(root.path()).unwrap(), "directory/file").is_err());

    let entries = [
        ("directory", entry(0o755, Kind::Directory)),
        ("directory/file", file(0o644, 1)),
        ("file", file(0o644, 1)),
    ];
    write(root.path(), &entries).unwrap();
    let read = |root: &Path, path| fs::read_to_string(root.join(path)).unwrap();
    assert_eq!(
        [read(root.path(), "directory/file"), read(root.path(), "file"), read(outside.path(), "file")],
        ["x", "x", "kept"]
    );
}

#[test]
fn without_owners_nothing_grants_the_callers_rights() {
    let root = tempfile::tempdir().unwrap();
    let device = entry(0o666, Kind::BlockDevice(Device { major: 8, minor: 0 }));
    write(root.path(), &[("device", device), ("program", file(0o6755, 1))]).unwrap();
    assert_eq!(fs::metadata(root.path().join("program")).unwrap().mode() & 0o7777, 0o755);
    assert!(!root.path().join("device").exists());
}

#[test]
fn the_device_that_marks_a_deletion_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let refused = write(root.path(), &[("null", entry(0, Kind::CharDevice(Device { major: 0, minor: 0 })))]);
    assert!(matches!(refused, Err(DiskError::WhiteoutDevice(path)) if path == TreePath::new("null")));
}
