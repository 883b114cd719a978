use std::fs::File;
use std::path::Path;

use overply_image::{Error, Export, Image, Layout, Platform, Result, save_archive, write_layout};
use overply_testkit::{Docker, Need, require};

use crate::fixture::*;

fn sample(seed: u8, platform: &str) -> Image {
    let (shared, own) = ([put("shared", file(600_000, 0))], [put("own", file(100, seed))]);
    image(&[&shared, &own, &shared], &platform.parse().unwrap())
}

fn export(names: &[&str], images: &[&Image]) -> Export {
    let names = names.iter().map(|name| name.parse().unwrap()).collect();
    Export::new(names, images.iter().copied().cloned().collect())
}

fn read_layers(image: &Image) -> Result<()> {
    (0..image.layers().len())
        .try_for_each(|position| image.read_layer(position, |_, _| Ok::<_, Error>(())).map(drop))
}

fn open(path: &Path) -> Result<Layout> {
    Layout::open_archive(path, path.parent().unwrap())
}

#[test]
fn images_are_found_by_tag_name_digest_and_platform() {
    let temp = tempfile::tempdir().unwrap();
    let (one, intel, arm) = (sample(1, "amd64"), sample(2, "amd64"), sample(3, "arm64"));
    let exports = [export(&["one:1", "example.com/uno:2"], &[&one]), export(&["multi:3"], &[&intel, &arm])];
    write_layout(&temp.path().join("dir"), &exports).unwrap();
    save_archive(&temp.path().join("a.tar"), &exports).unwrap();
    shell(temp.path(), "gzip -k a.tar");
    let stream = Layout::read_archive(File::open(temp.path().join("a.tar")).unwrap(), "stdin", temp.path());
    for layout in
        ["dir", "a.tar", "a.tar.gz"].map(|name| open(&temp.path().join(name))).into_iter().chain([stream])
    {
        let layout = layout.unwrap();
        let find = |wanted, platform: &str| layout.image(wanted, &platform.parse().unwrap());
        let digest = arm.digest().to_string();
        for (wanted, expected) in
            [("1", &one), ("example.com/uno:2", &one), ("multi:3", &arm), (&digest, &arm)]
        {
            let found = find(Some(wanted), "arm64").unwrap();
            assert_eq!(found.digest(), expected.digest());
            read_layers(&found).unwrap();
        }
        let refusal = |wanted, platform| find(wanted, platform).unwrap_err().to_string();
        assert!(refusal(None, "amd64").ends_with("name one of: one:1, example.com/uno:2, multi:3"));
        assert!(refusal(Some("4"), "amd64").contains("no image named \"4\""));
        assert!(refusal(Some("3"), "s390x").ends_with("available: linux/amd64, linux/arm64"));
        let all = layout.exports().unwrap();
        let ids = |export: &Export| export.images.iter().map(Image::id).collect::<Vec<_>>();
        let all: Vec<_> = all.iter().map(|export| (export.names.len(), ids(export))).collect();
        assert_eq!(all, [(2, vec![one.id()]), (1, vec![intel.id(), arm.id()])]);
    }
}

#[test]
fn writing_to_a_layout_moves_one_tag_and_keeps_the_rest() {
    let temp = tempfile::tempdir().unwrap();
    let (old, new) = (sample(1, "linux"), sample(2, "linux"));
    write_layout(temp.path(), &[export(&["a:1", "a"], &[&old])]).unwrap();
    write_layout(temp.path(), &[export(&["a"], &[&new])]).unwrap();
    let layout = Layout::open_directory(temp.path()).unwrap();
    let id = |tag| layout.image(tag, &Platform::host()).unwrap().id();
    assert_eq!((id(Some("1")), id(None)), (old.id(), new.id()));
}

#[test]
fn damage_is_reported_and_leaves_no_output() {
    let temp = tempfile::tempdir().unwrap();
    let (at, image) = (|name| temp.path().join(name), sample(1, "linux"));
    save_archive(&at("a.tar"), &[export(&[], &[&image])]).unwrap();
    let blob = image.layers()[1].digest.hex();
    shell(
        temp.path(),
        "head -c 5000 a.tar > cut.tar; seq 999 > text; tar -cf other.tar text; mkdir d; tar -C d -xf a.tar",
    );
    shell(temp.path(), &format!("echo rot | dd of=d/blobs/sha256/{blob} conv=notrunc status=none"));
    for (name, fault) in
        [("cut.tar", "ends inside"), ("text", "not a tar"), ("other.tar", "neither"), ("no", "No such")]
    {
        let error = open(&at(name)).err().unwrap().to_string();
        assert!(error.contains(name) && error.contains(fault), "{error}");
    }
    let damaged = open(&at("d")).unwrap().image(None, &Platform::host()).unwrap();
    let error = save_archive(&at("out.tar"), &[export(&[], &[&damaged])]).unwrap_err().to_string();
    assert!(error.contains(&blob) && error.contains("does not match"), "{error}");
    assert!(!at("out.tar").exists());
}

#[test]
fn docker_and_skopeo_read_our_archive_and_we_read_dockers() {
    if !require(&[Need::Root, Need::Docker, Need::Program("skopeo")]) {
        return;
    }
    let temp = tempfile::tempdir().unwrap();
    let (ours, theirs) = (temp.path().join("ours.tar"), temp.path().join("theirs.tar"));
    let (one, two) = (sample(1, "linux"), sample(2, "linux"));
    save_archive(
        &ours,
        &[export(&["one:1", "uno:2"], &[&one]), export(&["two"], &[&sample(3, "s390x"), &two])],
    )
    .unwrap();
    shell(
        temp.path(),
        "skopeo --insecure-policy --tmpdir . copy -q --all oci-archive:ours.tar:latest dir:copy",
    );
    let docker = Docker::start();
    docker.load(&ours);
    docker.run(&["save", "-o", theirs.to_str().unwrap(), "one:1", "uno:2", "two"]);
    let layout = open(&theirs).unwrap();
    for (name, expected) in [("one:1", &one), ("uno:2", &one), ("two", &two)] {
        let found = layout.image(Some(name), &Platform::host()).unwrap();
        assert_eq!(found.id(), expected.id());
        read_layers(&found).unwrap();
    }
}
