//! The store keeps no blob for most layers, and writes their tars again on demand. A change to these bytes
//! would make every stored image fail its digests, so the expected values must never change.

use overply_image::Compression;
use overply_image::layer::{self, Dialect, WriteOptions};
use overply_tree::{Change, Device, Entry, Kind, LinkId, Meta, Timestamp, TreePath};

use crate::fixture::*;

fn options(dialect: Dialect) -> WriteOptions<'static> {
    WriteOptions { compression: Compression::Uncompressed, dialect, ..WriteOptions::default() }
}

fn digest(changes: &[Change], dialect: Dialect) -> String {
    pack(changes, options(dialect)).1.plain.diff_id.short()
}

fn with_meta(edit: impl FnOnce(&mut Meta)) -> Change {
    let mut entry = file(1, 0);
    edit(&mut entry.meta);
    put("f", entry)
}

fn symlink(target: &[u8]) -> Entry {
    Entry::new(Meta::with_mode(0o777), Kind::Symlink(target.into()))
}

fn kinds() -> Vec<Change> {
    let special = |kind| Entry::new(Meta::with_mode(0o7660), kind);
    let mut changes = vec![
        put("block", special(Kind::BlockDevice(Device { major: 4095, minor: (1 << 20) - 1 }))),
        put("character", special(Kind::CharDevice(Device { major: 1, minor: 3 }))),
        put("directory", directory()),
        put("fifo", special(Kind::Fifo)),
        put("symlink", symlink(b"../t\xff")),
    ];
    let sizes = [0, 1, 511, 512, 513, (512 << 10) - 1, 512 << 10, (1 << 20) + 1];
    changes.extend(sizes.map(|size| put(&format!("file{size}"), file(size, 1))));
    changes
}

/// Lengths on both sides of the name field, the prefix field and a PAX record's third and fourth digit.
fn names() -> Vec<Change> {
    let mut paths = vec![b"caf\xc3\xa9/not utf-8 \xff/new\nline=".to_vec()];
    for parent in [0, 1, 54, 154, 155, 156, 255] {
        for name in [1, 98, 99, 100, 101, 255] {
            paths.push([vec![b'p'; parent], vec![b'n'; name]].join(&b'/'));
        }
    }
    paths.extend((985..995).map(|len| b"abcdefghi/".iter().cycle().take(len).copied().collect()));
    let each_kind = |path: &Vec<u8>| {
        [file(1, 0), directory()].map(|entry| Change::Put { path: TreePath::new(path), entry })
    };
    paths.iter().flat_map(each_kind).collect()
}

fn links() -> Vec<Change> {
    let mut changes = [99, 100, 101, 4000].map(|len| put("s", symlink(&vec![b't'; len]))).to_vec();
    let device = Entry::new(Meta::default(), Kind::CharDevice(Device { major: 1, minor: 3 }));
    for (id, (len, mut entry)) in (0..).zip([(100, file(700, 1)), (101, symlink(b"t")), (1, device)]) {
        entry.link = Some(LinkId(id));
        entry.meta.xattrs.insert(b"user.a".to_vec(), b"b".to_vec());
        changes.extend([put(&"a".repeat(len), entry.clone()), put(&"b".repeat(len), entry)]);
    }
    changes
}

fn numbers() -> Vec<Change> {
    let ids = [(0, 0), ((1 << 21) - 1, 1 << 21), (1 << 21, (1 << 21) - 1), (u32::MAX, u32::MAX)];
    let owners = ids.map(|ids| with_meta(|meta| (meta.uid, meta.gid) = ids));
    let times = [i64::MIN, -1, 1_700_000_000, (1 << 33) - 1, 1 << 33, i64::MAX]
        .map(|seconds| with_meta(|meta| meta.mtime = Timestamp { seconds, nanos: 999_999_999 }));
    [&owners[..], &times].concat()
}

fn xattrs() -> Vec<Change> {
    let mut changes = vec![with_meta(|meta| {
        let pairs: [(&[u8], &[u8]); 9] = [
            (b"security.capability", b"\x01\0\0\x02"),
            (b"security.selinux", b"left out"),
            (b"trusted.a", b"left out"),
            (b"user.a=b", b"left out"),
            (b"user.empty", b""),
            (b"user.lines", b"a\nb\0=\n"),
            (b"user.new\nline", b"a"),
            (b"user.overlay.opaque", b"left out"),
            (b"user.\xff", b"\xff"),
        ];
        meta.xattrs = pairs.map(|(name, value)| (name.to_vec(), value.to_vec())).into();
    })];
    for len in (70..80).chain(480..490).chain(970..980) {
        changes.push(with_meta(|meta| meta.xattrs = [(b"user.a".to_vec(), vec![b'v'; len])].into()));
    }
    changes
}

#[test]
fn entries_have_the_released_bytes_in_both_dialects() {
    for dialect in [Dialect::Layer, Dialect::Archive] {
        assert_eq!(
            [vec![], kinds(), names(), links(), numbers(), xattrs()].map(|changes| digest(&changes, dialect)),
            ["5f70bf18a086", "005dfa821e6d", "735e0a082667", "8b22ce89a74a", "d2bfe4188f80", "3e9f471389e8"]
        );
    }
}

#[test]
fn whiteouts_have_the_released_bytes() {
    let paths = ["a".into(), "d/a".into(), "n".repeat(96), "n".repeat(97), format!("d/{}", "n".repeat(97))];
    let deletions = paths.map(|path: String| Change::Delete { path: TreePath::new(path) });
    let plain_names = [put(".wh.a", file(1, 0)), put("d/.wh..wh..opq", file(0, 0))];
    assert_eq!(
        [digest(&deletions, Dialect::Layer), digest(&plain_names, Dialect::Archive)],
        ["ff6fdcddc323", "a937160a13a6"]
    );
}

/// Only the start of each tar is written. The second has every kind of PAX record, which pins their order.
#[test]
fn huge_files_have_the_released_headers() {
    let mut everything = file(1 << 33, 0);
    (everything.meta.uid, everything.meta.gid, everything.meta.mtime.seconds) = (1 << 21, 1 << 22, -1);
    everything.meta.xattrs.insert(b"user.a".to_vec(), b"b".to_vec());
    let starts = [put("f", file((1 << 33) - 1, 0)), put(&"n".repeat(101), everything)].map(|change| {
        let mut start = [0; 2048];
        layer::write(&[change], &Generated, &options(Dialect::Layer), &mut &mut start[..]).unwrap_err();
        overply_image::Digest::of(&start).short()
    });
    assert_eq!(starts, ["17354af18d35", "1f166649d487"]);
}
