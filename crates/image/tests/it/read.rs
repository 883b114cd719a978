use std::fs;
use std::path::Path;

use overply_image::layer::{self, Dialect, Item, WriteOptions};
use overply_image::{Compression, Digest, Error, VerifyingReader, is_archive};
use overply_testkit::{Need, require};
use overply_tree::{Change, Device, Entry, Kind, Meta, Timestamp, TreePath};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fixture::*;

fn plain_tar(changes: &[Change]) -> Vec<u8> {
    let (compression, dialect) = (Compression::Uncompressed, Dialect::Archive);
    pack(changes, WriteOptions { compression, dialect, ..WriteOptions::default() }).0
}

/// Overwrites part of the first header and mends its checksum.
fn patched(mut tar: Vec<u8>, offset: usize, bytes: &[u8]) -> Vec<u8> {
    tar[offset..][..bytes.len()].copy_from_slice(bytes);
    tar[148..156].fill(b' ');
    let sum: u32 = tar[..512].iter().map(|&byte| u32::from(byte)).sum();
    tar[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    tar
}

fn gnu_tar(directory: &Path, arguments: &str) -> Vec<(Item, Vec<u8>)> {
    shell(directory, &format!("tar -cf out.tar {arguments}"));
    items(&fs::read(directory.join("out.tar")).unwrap(), Dialect::Archive).unwrap()
}

fn refusal(blob: &[u8]) -> String {
    items(blob, Dialect::Layer).unwrap_err().to_string()
}

#[test]
fn every_form_of_gnu_tar_reads_alike() {
    let temp = tempfile::tempdir().unwrap();
    let name = "n".repeat(120);
    let holes =
        "for i in $(seq 30); do echo $i | dd of=f bs=32768 seek=$i status=none; done; truncate -s 2M f";
    shell(temp.path(), &format!("{holes}; touch -d @-1.25 f; mv f {name}; ln {name} link"));
    let expected = fs::read(temp.path().join(&name)).unwrap();
    for form in [
        "-H gnu",
        "-H gnu -S",
        "-H pax",
        "--sparse-version=0.0",
        "--sparse-version=0.1",
        "--sparse-version=1.0",
    ] {
        let pax = if form.starts_with("--") { "-H pax -S" } else { "" };
        let read = gnu_tar(temp.path(), &format!("{pax} {form} --owner=:3000000 {name} link"));
        let [(Item::File { path, meta, .. }, bytes), (Item::HardLink { target, .. }, _)] = &read[..] else {
            unreachable!("{form}")
        };
        assert!(*bytes == expected, "{form}");
        assert_eq!((path, target, meta.uid), (&TreePath::new(&name), path, 3_000_000), "{form}");
        let nanos = if form.contains("gnu") { 0 } else { 750_000_000 };
        assert_eq!(meta.mtime, Timestamp { seconds: -2, nanos }, "{form}");
    }
}

#[test]
fn every_compression_is_recognised_across_members() {
    let tools = ["gzip", "bzip2", "xz", "zstd"];
    if !require(&tools.map(Need::Program)) {
        return;
    }
    let temp = tempfile::tempdir().unwrap();
    let tar = plain_tar(&[put("BZh9", file(3000, 1))]);
    fs::write(temp.path().join("a"), &tar).unwrap();
    for tool in tools {
        shell(
            temp.path(),
            &format!("(head -c 700 a | {tool}; tail -c +701 a | {tool}) > b; seq 999 | {tool} > c"),
        );
        let blob = fs::read(temp.path().join("b")).unwrap();
        assert_eq!(items(&blob, Dialect::Layer).unwrap(), items(&tar, Dialect::Layer).unwrap(), "{tool}");
        assert!(
            is_archive(&blob[..]) && !is_archive(fs::File::open(temp.path().join("c")).unwrap()),
            "{tool}"
        );
        assert!(items(&blob[..blob.len() - 5], Dialect::Layer).is_err(), "{tool}");
        let padded = [&blob[..], &[0; 10240]].concat();
        assert!(items(&padded, Dialect::Archive).is_ok(), "{tool}");
        for ragged in [&[&blob[..], b"signed by nobody"].concat(), &[&padded[..], b"!"].concat()] {
            assert_eq!(items(ragged, Dialect::Archive).unwrap().len(), 1, "{tool}");
            assert!(items(ragged, Dialect::Layer).is_err(), "{tool}");
        }
        shell(temp.path(), &format!("(head -c 3584 a | {tool}; echo more entries were here) > b"));
        assert!(items(&fs::read(temp.path().join("b")).unwrap(), Dialect::Archive).is_err(), "{tool}");
    }
}

#[test]
fn an_archive_may_lack_its_checksum_but_not_have_a_wrong_one() {
    let (mut blob, _) = pack(&[put("f", file(10, 0))], WriteOptions::default());
    let checksum = blob.len() - 8;
    assert_eq!(items(&blob[..checksum], Dialect::Archive).unwrap().len(), 1);
    blob[checksum] ^= 1;
    assert!(items(&blob, Dialect::Archive).unwrap_err().to_string().contains("checksum"));
}

#[test]
fn odd_headers_are_read_as_go_reads_them() {
    let tar = plain_tar(&[put("f", file(0, 0))]);
    let read = |edits: &[(usize, &[u8])]| {
        let tar = edits.iter().fold(tar.clone(), |tar, (offset, bytes)| patched(tar, *offset, bytes));
        assert!(is_archive(&tar[..]), "{edits:?}");
        let describe = |(item, _): &(Item, _)| match item {
            Item::File { path, meta, .. } | Item::Other { path, entry: Entry { meta, .. } } => {
                format!("{path} {:o} {}:{}", meta.mode, meta.uid, meta.gid)
            }
            other => format!("{other:?}"),
        };
        items(&tar, Dialect::Archive)
            .map_or_else(|error| error.to_string(), |read| read.iter().map(describe).collect())
    };
    let (minus_one, minus_two) = ([0xff; 12], [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xfe]);
    assert_eq!(read(&[(108, &minus_two), (116, &minus_one[..8])]), "/f 644 4294967294:0");
    assert_eq!(read(&[(100, &minus_two), (108, &[0x80, 0, 0, 1, 0, 0, 0, 5])]), "/f 7776 5:0");
    assert_eq!(read(&[(156, b"5"), (124, &minus_one)]), "/f 644 0:0");
    assert_eq!(read(&[(156, b"5"), (0, b"\0")]), "/ 644 0:0");
    assert_eq!(read(&[(0, b"\0")]), "");
    assert_eq!(read(&[(156, b"g")]), "");
    assert_eq!(read(&[(156, b"D")]), "/f: the tar entry has the unsupported type 'D'");
    assert_eq!(read(&[(257, b"ustar  \0"), (345, b"old/go")]), "/old/go/f 644 0:0");
    assert_eq!(read(&[(257, b"ustar  \0"), (345, b"14000000000\0")]), "/f 644 0:0");
    let star = [&[b'p'; 131][..], b"14000000000 "].concat();
    assert_eq!(read(&[(345, &star), (508, b"tar\0")]), format!("/{}/f 644 0:0", "p".repeat(131)));
}

#[test]
fn paths_stay_inside_and_overlay_xattrs_are_dropped() {
    let temp = tempfile::tempdir().unwrap();
    shell(temp.path(), "touch a; ln a b");
    let xattrs = ["trusted.overlay.redirect", "user.overlay.metacopy", "user.kept"]
        .map(|name| format!("--pax-option=SCHILY.xattr.{name}:=x"))
        .join(" ");
    let read = gnu_tar(
        temp.path(),
        &format!("-H pax -P {xattrs} --transform='s,^a,../../etc/a,;s,^b,/x/../b,' a b"),
    );
    let [(Item::File { path, meta, .. }, _), (Item::HardLink { path: link, target, .. }, _)] = &read[..]
    else {
        unreachable!("{read:?}")
    };
    assert_eq!([path, link, target].map(TreePath::as_bytes), [&b"etc/a"[..], b"b", b"etc/a"]);
    assert_eq!(meta.xattrs.keys().collect::<Vec<_>>(), [b"user.kept"]);
}

#[test]
fn markers_are_classified() {
    let device = Entry::new(Meta::default(), Kind::CharDevice(Device { major: 0, minor: 0 }));
    let names = ["d/.wh.x", "d/.wh..wh..opq", ".wh..wh.orph/1"];
    let tar =
        plain_tar(&[names.map(|name| put(name, file(0, 0))).to_vec(), vec![put("zero", device)]].concat());
    let read: Vec<Item> = items(&tar, Dialect::Layer).unwrap().into_iter().map(|(item, _)| item).collect();
    let path = TreePath::new;
    assert_eq!(
        read,
        [
            Item::Whiteout { path: path("d/x") },
            Item::Opaque { path: path("d") },
            Item::Whiteout { path: path("zero") }
        ]
    );
    assert!(items(&tar, Dialect::Archive).unwrap_err().to_string().contains("device 0/0"));
    for name in [".wh.", "d/.wh..", "d/.wh...", ".wh.d/x"] {
        assert!(refusal(&plain_tar(&[put(name, file(0, 0))])).ends_with("not a valid whiteout"), "{name}");
    }
}

#[test]
fn damage_and_excess_are_refused_by_name() {
    let tar = plain_tar(&[put("f", file(2000, 0))]);
    let mut long_xattr = file(0, 0);
    long_xattr.meta.xattrs.insert(b"user.a".to_vec(), vec![0; 3 << 20]);
    for (blob, fault) in [
        (tar[..100].to_vec(), "ends inside a header"),
        (tar[..1000].to_vec(), "ends inside a file"),
        (vec![b'x'; 512], "wrong checksum"),
        ([&[0; 512], &tar[..]].concat(), "follow a block of zeros"),
        (patched(tar.clone(), 156, b"\x1b"), "unsupported type '\\x1b'"),
        (
            patched(tar.clone(), 124, &[0x80, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]),
            "unpacked size is over the limit",
        ),
        (patched(tar.clone(), 124, &[0xff; 12]), "invalid size"),
        (plain_tar(&[put(&"a/".repeat(1500), file(0, 0))]), "past the limit"),
        (plain_tar(&[put("f", long_xattr)]), "header is over the limit"),
    ] {
        assert!(refusal(&blob).contains(fault), "{fault}: {}", refusal(&blob));
    }
}

#[test]
fn a_wrong_digest_fails_even_when_the_tar_is_sound() {
    for compression in [Compression::Uncompressed, Compression::Gzip, Compression::Zstd] {
        let (blob, _) =
            pack(&[put("f", file(10, 0))], WriteOptions { compression, ..WriteOptions::default() });
        let reader = VerifyingReader::new(&blob[..], Digest::of(b"other"), None);
        let error = layer::read(reader, Dialect::Layer, |_, _| Ok::<_, Error>(())).unwrap_err();
        assert!(error.to_string().contains("does not match its digest"), "{compression}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(1500) })]

    #[test]
    fn mutated_headers_give_clean_paths_or_an_error(
        edits in prop::collection::vec((0..2048usize, prop::sample::select(b"\0./017 =\nxLKS\x80\xff".to_vec())), 1..12),
    ) {
        let mut tar = plain_tar(&[put(&format!("a/..b/{}", "c".repeat(110)), file(10, 0))]);
        for (offset, byte) in edits {
            tar[offset] = byte;
        }
        let tar = [patched(tar[..1024].to_vec(), 0, b""), patched(tar[1024..].to_vec(), 0, b"")].concat();
        for (item, _) in items(&tar, Dialect::Layer).unwrap_or_default() {
            prop_assert!(item.path().components().all(|name| name != b".." && name != b"." && !name.contains(&0)));
        }
    }
}
