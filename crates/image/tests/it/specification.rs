//! What the OCI image specification asks of readers and writers, beyond the common case.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use overply_image::layer::WriteOptions;
use overply_image::{
    Compression, Descriptor, Error, Export, Image, ImageConfig, Index, Layout, Manifest, MemoryBlobs,
    Platform, Result, media_type, write_layout,
};
use serde_json::{Value, json};

use crate::fixture::*;

#[derive(Default)]
struct Documents(MemoryBlobs);

impl Documents {
    /// An entry that states no platform.
    fn image(&mut self, platform: &str) -> Descriptor {
        self.manifest(media_type::OCI_CONFIG, ImageConfig::new(&platform.parse().unwrap()).to_bytes())
    }

    fn manifest(&mut self, config_type: &str, config: Vec<u8>) -> Descriptor {
        let config = self.0.insert(config_type, config);
        self.0.insert(media_type::OCI_MANIFEST, Manifest::new(config, Vec::new()).to_bytes())
    }

    fn index(&mut self, entries: Value) -> Descriptor {
        self.0.insert(
            media_type::OCI_INDEX,
            json!({"schemaVersion": 2, "manifests": entries}).to_string().into_bytes(),
        )
    }

    fn choose(&self, top: &Descriptor, platform: &str) -> Result<String> {
        let image = Image::load(Arc::new(self.0.clone()), top, &platform.parse().unwrap())?;
        Ok(image.platform().architecture)
    }
}

fn labelled(entry: &Descriptor, platform: Value) -> Value {
    let mut entry = json!(entry);
    entry["platform"] = platform;
    entry
}

fn sha512_entry() -> Value {
    json!({"mediaType": media_type::OCI_MANIFEST, "digest": format!("sha512:{}", "a".repeat(128)), "size": 1})
}

fn export(directory: &Path, names: &[&str]) -> Result<()> {
    let names = names.iter().map(|name| name.parse().unwrap()).collect();
    write_layout(directory, &[Export::new(names, vec![image(&[], &Platform::host())])])
}

fn read_index(directory: &Path) -> Value {
    serde_json::from_slice(&fs::read(directory.join("index.json")).unwrap()).unwrap()
}

#[test]
fn every_nested_index_is_searched() {
    let mut documents = Documents::default();
    let inner = ["arm64", "amd64"].map(|architecture| {
        let entry =
            labelled(&documents.image(architecture), json!({"os": "linux", "architecture": architecture}));
        documents.index(json!([entry]))
    });
    let mut top = documents.index(json!(inner));
    assert_eq!(documents.choose(&top, "amd64").unwrap(), "amd64");
    let error = documents.choose(&top, "s390x").unwrap_err().to_string();
    assert!(error.ends_with("available: linux/arm64, linux/amd64"), "{error}");
    for _ in 0..20 {
        top = documents.index(json!([top, top]));
    }
    assert!(matches!(documents.choose(&top, "s390x"), Err(Error::OverLimit { .. })));
}

#[test]
fn entries_without_a_platform_are_judged_by_their_configuration() {
    let mut documents = Documents::default();
    let chart = documents.manifest("application/vnd.example.chart", b"not JSON".to_vec());
    let entries = json!([chart, documents.image("arm64"), documents.image("amd64")]);
    let top = documents.index(entries);
    assert_eq!(documents.choose(&top, "amd64").unwrap(), "amd64");
    assert_eq!(documents.choose(&top, "s390x").unwrap(), "arm64");
}

#[test]
fn an_entry_that_demands_a_feature_is_passed_over() {
    let mut documents = Documents::default();
    let demanding = json!({"os": "linux", "architecture": "amd64", "os.features": ["erofs"]});
    let demanding = labelled(&documents.image("amd64"), demanding);
    let plain =
        labelled(&documents.image("386"), json!({"os": "linux", "architecture": "386", "os.features": null}));
    let (both, alone) = (documents.index(json!([demanding, plain])), documents.index(json!([demanding])));
    assert_eq!(documents.choose(&both, "amd64").unwrap(), "386");
    assert!(documents.choose(&alone, "amd64").unwrap_err().to_string().ends_with("linux/amd64 with erofs"));
}

#[test]
fn another_digest_algorithm_spoils_only_its_own_entry() {
    let mut documents = Documents::default();
    let entries = json!([sha512_entry(), documents.image("amd64")]);
    let (both, alone) = (documents.index(entries), documents.index(json!([sha512_entry()])));
    assert_eq!(documents.choose(&both, "amd64").unwrap(), "amd64");
    let error = documents.choose(&alone, "amd64").unwrap_err().to_string();
    assert!(error.contains("unsupported digest algorithm \"sha512\""), "{error}");
}

#[test]
fn a_document_must_be_what_its_descriptor_says() {
    let mut documents = Documents::default();
    let entry = Descriptor { media_type: media_type::OCI_INDEX.into(), ..documents.image("amd64") };
    assert!(documents.choose(&entry, "amd64").unwrap_err().to_string().contains("is listed as"));
}

#[test]
fn the_media_type_alone_makes_a_layer_non_distributable() {
    let mut config = ImageConfig::default();
    let foreign = Descriptor::of("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip", b"");
    let ordinary = Descriptor {
        urls: vec!["https://example.com".into()],
        ..Descriptor::of(media_type::DOCKER_LAYER, b"")
    };
    config.rootfs.diff_ids = vec![foreign.digest; 2];
    let image = Image::new(&config, vec![foreign, ordinary], Arc::new(MemoryBlobs::default())).unwrap();
    let types: Vec<&str> = image.layers().iter().map(|layer| layer.media_type.as_str()).collect();
    assert_eq!(
        types,
        ["application/vnd.oci.image.layer.nondistributable.v1.tar+gzip", media_type::OCI_LAYER]
    );
}

#[test]
fn an_uncompressed_layer_must_have_its_size_and_digest() {
    let options = WriteOptions { compression: Compression::Uncompressed, ..WriteOptions::default() };
    let (mut tar, written) = pack(&[put("f", file(10, 0))], options);
    let mut config = ImageConfig::default();
    config.rootfs.diff_ids.push(written.plain.diff_id);
    let temp = tempfile::tempdir().unwrap();
    export(temp.path(), &[]).unwrap();
    let source = Layout::open_directory(temp.path()).unwrap().source();
    let image = Image::new(&config, vec![written.blob.clone()], source).unwrap();
    let read = |bytes: &[u8]| {
        fs::write(temp.path().join("blobs/sha256").join(written.blob.digest.hex()), bytes).unwrap();
        image.read_layer(0, |_, _| Ok::<_, Error>(()))
    };
    read(&tar).unwrap();
    assert!(matches!(read(&tar[..1024]), Err(Error::TooShort { .. })));
    assert!(matches!(read(&[&tar[..], &[0; 512]].concat()), Err(Error::TooLong { .. })));
    tar[512] ^= 1;
    assert!(matches!(read(&tar), Err(Error::DigestMismatch { .. })));
}

#[test]
fn a_layout_of_another_version_is_neither_read_nor_written() {
    let temp = tempfile::tempdir().unwrap();
    export(temp.path(), &["a:1"]).unwrap();
    let (marker, newer) = (temp.path().join("oci-layout"), r#"{"imageLayoutVersion":"2.0.0"}"#);
    fs::write(&marker, newer).unwrap();
    for error in [Layout::open_directory(temp.path()).err(), export(temp.path(), &["a:2"]).err()] {
        assert!(error.unwrap().to_string().contains("version \"2.0.0\" is not supported"));
    }
    assert_eq!(fs::read_to_string(marker).unwrap(), newer);
}

#[test]
fn writing_to_a_layout_keeps_what_other_tools_put_there() {
    let temp = tempfile::tempdir().unwrap();
    export(temp.path(), &[]).unwrap();
    let mut note = json!(Descriptor::of("application/xml", b"<a/>"));
    note["data"] = json!("PGEvPg==");
    let mut index = read_index(temp.path());
    index["manifests"] = json!([note, sha512_entry(), index["manifests"][0]]);
    index["com.example.field"] = json!(1);
    fs::write(temp.path().join("index.json"), index.to_string()).unwrap();
    export(temp.path(), &[]).unwrap();
    assert_eq!(read_index(temp.path()), index);
}

#[test]
fn artifacts_beside_a_layouts_images_are_passed_over() {
    let temp = tempfile::tempdir().unwrap();
    export(temp.path(), &["a:1"]).unwrap();
    let manifest =
        Manifest::new(Descriptor::of("application/vnd.oci.empty.v1+json", b"{}"), Vec::new()).to_bytes();
    let artifact = Descriptor::of(media_type::OCI_MANIFEST, &manifest);
    fs::write(temp.path().join("blobs/sha256").join(artifact.digest.hex()), manifest).unwrap();
    let image = Layout::open_directory(temp.path()).unwrap().index().manifests[0].clone();
    let images = |entries| {
        fs::write(temp.path().join("index.json"), Index::new(entries).to_bytes()).unwrap();
        Layout::open_directory(temp.path()).unwrap().exports()
    };
    assert_eq!(images(vec![artifact.clone(), image]).unwrap().len(), 1);
    assert!(images(vec![artifact]).unwrap_err().to_string().contains("holds no image"));
}

#[test]
fn a_platform_chooses_its_own_image_over_one_that_it_can_also_run() {
    let images = ["386", "amd64"].map(|platform| image(&[], &platform.parse().unwrap())).to_vec();
    let export = Export::new(Vec::new(), images);
    let chosen = |platform: &str| export.image_for(&platform.parse().unwrap()).map(Image::id);
    assert_eq!((chosen("amd64"), chosen("arm64")), (Some(export.images[1].id()), None));
}
