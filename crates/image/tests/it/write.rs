use std::collections::HashMap;
use std::fs;
use std::io::{Read, Write};
use std::num::NonZero;
use std::os::unix::fs::{FileExt, MetadataExt};

use overply_image::layer::{self, Dialect, Item, Piece, PieceCache, PieceKey, WriteOptions};
use overply_image::{Compression, Digest, Error, Export, Platform, save_archive};
use overply_testkit::{Need, Unpacked, require};
use overply_tree::{Change, Device, Entry, Kind, LinkId, Meta, Timestamp, TreePath};

use crate::fixture::*;

/// `cap_net_raw=ep`.
const CAPABILITY: [u8; 20] = [1, 0, 0, 2, 0, 32, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

fn varied() -> Vec<Change> {
    let mut linked = Entry { link: Some(LinkId(7)), ..file(700, 1) };
    linked.meta.uid = 3_000_000;
    linked.meta.mtime = Timestamp { seconds: 1_700_000_000, nanos: 999_999_999 };
    linked.meta.xattrs = [
        (b"security.capability".to_vec(), CAPABILITY.to_vec()),
        (b"security.selinux".to_vec(), b"left out".to_vec()),
        (b"user.lines".to_vec(), b"a\nb\0=".to_vec()),
        (b"user.overlay.opaque".to_vec(), b"y".to_vec()),
    ]
    .into();
    vec![
        put("d", directory()),
        Change::Delete { path: TreePath::new("d/old") },
        put("d/big", file((2 << 20) + 13, 2)),
        put("d/first", linked.clone()),
        put(&format!("d/{}", "long".repeat(40)), linked),
        put("empty", file(0, 0)),
        put("fifo", Entry::new(Meta::with_mode(0o600), Kind::Fifo)),
        put("null", Entry::new(Meta::with_mode(0o666), Kind::CharDevice(Device { major: 1, minor: 3 }))),
        put("symlink", Entry::new(Meta::with_mode(0o777), Kind::Symlink("t".repeat(150).as_bytes().into()))),
    ]
}

fn many_files() -> Vec<Change> {
    (0..1500).map(|number| put(&format!("f{number:04}"), file(number * 7 % 16_000, number as u8))).collect()
}

struct EarlierBlob(fs::File, HashMap<PieceKey, Piece>);

impl EarlierBlob {
    fn of(changes: &[Change]) -> Self {
        let (blob, written) = pack(changes, WriteOptions::default());
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&blob).unwrap();
        Self(file, written.pieces.iter().map(|piece| (piece.key, *piece)).collect())
    }

    /// How many pieces of `changes` must be compressed anew. The blob must not show the difference.
    fn fresh_pieces(&self, changes: &[Change]) -> usize {
        let (blob, written) = pack(changes, WriteOptions { cache: Some(self), ..WriteOptions::default() });
        assert!(blob == pack(changes, WriteOptions::default()).0);
        written.pieces.len() - written.reused
    }
}

impl PieceCache for EarlierBlob {
    fn get(&self, key: &PieceKey) -> Option<Vec<u8>> {
        self.1.get(key)?.read_from(&self.0)
    }
}

/// If this fails after an update of a compressor, raise `ENCODING_VERSION`.
#[test]
fn digests_are_pinned_for_any_number_of_workers() {
    let changes = [varied(), many_files()].concat();
    let plain = layer::diff_id(&changes, &Generated, None).unwrap();
    for workers in [1, 5] {
        let digests = [Compression::Uncompressed, Compression::Gzip, Compression::Zstd].map(|compression| {
            let options =
                WriteOptions { compression, workers: NonZero::new(workers), ..WriteOptions::default() };
            let (blob, written) = pack(&changes, options);
            assert_eq!((written.blob.digest, written.blob.size), (Digest::of(&blob), blob.len() as u64));
            assert_eq!(written.plain, plain);
            assert_eq!(layer::read(&blob[..], Dialect::Layer, |_, _| Ok::<_, Error>(())).unwrap(), plain);
            written.blob.digest.short()
        });
        assert_eq!(digests, ["649ce0c9a8bc", "15b0f27c4b46", "8941e22510bd"]);
    }
}

#[test]
fn a_reader_of_one_gzip_member_sees_the_whole_layer() {
    let changes = [varied(), many_files()].concat();
    let earlier = EarlierBlob::of(&varied());
    let (blob, written) = pack(&changes, WriteOptions { cache: Some(&earlier), ..WriteOptions::default() });
    assert!(written.reused > 2 && written.pieces.len() > written.reused + 2);
    let (mut member, mut tar) = (flate2::bufread::GzDecoder::new(&blob[..]), Vec::new());
    member.read_to_end(&mut tar).unwrap();
    assert_eq!((Digest::of(&tar), member.into_inner()), (written.plain.diff_id, &[][..]));
}

#[test]
fn a_long_hole_is_compressed_once() {
    struct Zeros;
    impl overply_tree::ContentReader for Zeros {
        fn read_at(&self, _: &overply_tree::FileData, _: u64, buffer: &mut [u8]) -> std::io::Result<()> {
            buffer.fill(0);
            Ok(())
        }
    }
    let (options, mut blob) =
        (WriteOptions { workers: NonZero::new(1), ..WriteOptions::default() }, Vec::new());
    let written = layer::write(&[put("hole", file(8 << 20, 0))], &Zeros, &options, &mut blob).unwrap();
    assert_eq!(written.reused, 7);
    assert!(items(&blob, Dialect::Layer).unwrap()[0].1 == vec![0; 8 << 20]);
}

#[test]
fn umoci_unpacks_what_was_written() {
    if !require(&[Need::Root, Need::Program("umoci"), Need::Program("getfattr")]) {
        return;
    }
    let lower = [put("d", directory()), put("d/kept", file(1, 0)), put("d/old", file(1, 0))];
    let temp = tempfile::tempdir().unwrap();
    let archive = temp.path().join("image.tar");
    let images = vec![image(&[&lower, &varied()], &Platform::host())];
    save_archive(&archive, &[Export::new(vec!["a".parse().unwrap()], images)]).unwrap();
    let unpacked = Unpacked::new(&archive);
    let root = unpacked.rootfs();
    assert!(root.join("d/kept").exists() && !root.join("d/old").exists());
    let first = root.join("d/first").metadata().unwrap();
    assert_eq!(
        (first.nlink(), first.uid(), first.mtime(), first.mtime_nsec()),
        (2, 3_000_000, 1_700_000_000, 0)
    );
    assert!(unpacked.read("d/big").ends_with("\nseed 2 at 209"));
    assert_eq!(fs::read_link(root.join("symlink")).unwrap().as_os_str().len(), 150);
    assert_eq!(shell(&root, "stat -c '%F %t,%T' fifo null"), "fifo 0,0\ncharacter special file 1,3\n");
    let xattrs = shell(&root, "getfattr -d -e hex -m 'user|capability' d/first | grep = | cut -c -30");
    assert_eq!(xattrs, "security.capability=0x01000002\nuser.lines=0x610a62003d\n");
}

#[test]
fn an_edit_recompresses_only_its_neighbourhood() {
    let mut changes = many_files();
    let earlier = EarlierBlob::of(&changes);
    assert!(earlier.1.len() >= 6);
    assert_eq!(earlier.fresh_pieces(&changes), 0);
    changes.insert(100, put("f0099a", file(3000, 9)));
    assert_eq!(earlier.fresh_pieces(&changes), 1);
}

#[test]
fn a_moved_large_file_is_not_compressed_again() {
    let earlier = EarlierBlob::of(&[put("here", file(3_000_001, 1))]);
    let mut reowned = file(3_000_001, 1);
    reowned.meta.uid = 5;
    assert_eq!(earlier.fresh_pieces(&[put("small", file(9, 2)), put("there", reowned)]), 1);
}

#[test]
fn a_damaged_piece_is_not_reused() {
    let earlier = EarlierBlob::of(&varied());
    earlier.0.write_all_at(b"rot", 20).unwrap();
    assert_eq!(earlier.fresh_pieces(&varied()), 1);
}

#[test]
fn only_later_times_are_clamped() {
    let (blob, _) = pack(&varied(), WriteOptions { clamp_mtime: Some(1000), ..WriteOptions::default() });
    let times = items(&blob, Dialect::Layer).unwrap().into_iter().filter_map(|(item, _)| match item {
        Item::File { meta, .. } => Some(meta.mtime.seconds),
        _ => None,
    });
    assert_eq!(times.collect::<Vec<_>>(), [0, 1000, 0]);
}

#[test]
fn whiteout_names_fit_only_in_plain_archives() {
    let changes = [put(".wh.x", file(1, 0))];
    let error = layer::diff_id(&changes, &Generated, None).unwrap_err();
    assert!(error.to_string().starts_with("/.wh.x: a layer cannot hold"));
    let (blob, _) = pack(&changes, WriteOptions { dialect: Dialect::Archive, ..WriteOptions::default() });
    assert!(matches!(items(&blob, Dialect::Archive).unwrap()[..], [(Item::File { .. }, _)]));
}

#[test]
fn a_failure_on_either_side_stops_the_workers() {
    let mut changes = many_files();
    let full = layer::write(&changes, &Generated, &WriteOptions::default(), &mut &mut [0; 100][..]);
    assert!(full.unwrap_err().to_string().contains("failed to write"));
    let mut unreadable = file(5, 0);
    if let Kind::File(data) = &mut unreadable.kind {
        data.id = None;
    }
    changes.insert(0, put("bad", unreadable));
    assert_eq!(layer::diff_id(&changes, &Generated, None).unwrap_err().to_string(), "/bad: unreadable");
}
