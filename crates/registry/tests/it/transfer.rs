//! Pushing to and pulling from a real registry.

use std::sync::{Arc, Mutex};

use overply_image::{Image, MemoryBlobs, Platform};
use overply_registry::{Client, Error, TransferState};
use overply_testkit::{Need, Registry, require};

use crate::fixture::*;

/// Also returns how each layer's transfer ended.
fn watched() -> (Client, impl Fn() -> Vec<TransferState>) {
    let states = Arc::new(Mutex::new(Vec::new()));
    let log = states.clone();
    let client = client(&[]).with_progress(move |transfer| log.lock().unwrap().push(transfer.state));
    let ended = |state: &TransferState| !matches!(state, TransferState::Moving(_));
    (client, move || states.lock().unwrap().drain(..).filter(ended).collect())
}

#[test]
fn a_pushed_image_comes_back_the_same_and_its_layers_only_on_demand() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, (client, outcomes)) = (Registry::start(), watched());
    let (reference, image) =
        (name(registry.address(), "team/app:1"), image(&Platform::host(), &[0, 1, 2, 1]));
    assert_eq!(client.push(&reference, &image).unwrap().digest, image.digest());
    assert_eq!(outcomes(), [TransferState::Uploaded; 3]);

    let resolved = client.resolve(&reference, &Platform::host()).unwrap();
    assert_eq!((resolved.digest, resolved.image.config_bytes()), (image.digest(), image.config_bytes()));
    assert!(!registry.log().contains(&format!("GET /v2/team/app/blobs/sha256:{}", layer_id())));
    assert_pulls(&client, &reference.with_digest(image.digest()));
    assert_eq!(outcomes(), [TransferState::Downloaded]);

    let missing = client.resolve(&reference.with_tag("2").unwrap(), &Platform::host());
    assert!(matches!(missing, Err(Error::NotFound { .. })));
}

#[test]
fn known_layers_are_skipped_or_mounted_without_being_opened() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, (client, outcomes)) = (Registry::start(), watched());
    let at = |rest| name(registry.address(), rest);
    crate::fixture::client(&[]).push(&at("base"), &sample()).unwrap();
    let hollow =
        Image::new(sample().config(), sample().layers().to_vec(), Arc::new(MemoryBlobs::default())).unwrap();

    client.note_origin(&at("absent"), hollow.layers());
    assert!(matches!(client.push(&at("app"), &hollow), Err(Error::Source(_))));
    client.push(&at("base:again"), &hollow).unwrap();
    client.push(&at("app"), &hollow).unwrap();
    assert_eq!(outcomes(), [TransferState::Exists, TransferState::Mounted]);
    assert_pulls(&client, &at("app"));
}

#[test]
fn a_manifest_is_sent_only_if_its_tag_points_elsewhere() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, client) = (Registry::start(), client(&[]));
    let (tag, other) = (name(registry.address(), "app:1"), image(&Platform::host(), &[2]));
    for image in [&sample(), &sample(), &other, &sample()] {
        client.push(&tag, image).unwrap();
        assert_eq!(client.resolve(&tag, &Platform::host()).unwrap().digest, image.digest());
    }
    assert_eq!(registry.log().matches("PUT /v2/app/manifests/1 ").count(), 3);
}

#[test]
fn an_index_serves_each_platform() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, client) = (Registry::start(), client(&[]));
    let reference = name(registry.address(), "multi");
    let platform = |text: &str| Platform::parse(text).unwrap();
    let images: [Image; 2] =
        [image(&platform("linux/amd64"), &[0, 1]), image(&platform("linux/arm64"), &[0, 2])];
    let index =
        client.push_all(&reference, &overply_image::Export::new(Vec::new(), images.to_vec())).unwrap();
    for image in &images {
        let resolved = client.resolve(&reference, &image.platform()).unwrap();
        assert_eq!((resolved.digest, resolved.image.digest()), (index.digest, image.digest()));
    }
    assert_fails(client.resolve(&reference, &platform("linux/s390x")), "linux/amd64, linux/arm64");
}
