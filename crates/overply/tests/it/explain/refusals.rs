//! Damaged images, and those past a limit, under caps on memory, processor time and file size.

use std::fs;
use std::process::Command;

use overply_image::{Descriptor, Digest, limits, media_type};
use serde_json::{Value, json};

use super::fixture::*;
use crate::sandbox::{Outcome, Sandbox};

#[track_caller]
fn assert_refused(sandbox: &Sandbox, source: &str, parts: &[&str]) {
    let mut capped = Command::new("prlimit");
    capped.args(["--data=400000000", "--cpu=20", "--fsize=20000000", env!("CARGO_BIN_EXE_overply")]);
    // Thread stacks count as data.
    capped.args(["explain", source]).env("RAYON_NUM_THREADS", "2").current_dir(sandbox.context());
    assert_eq!(Outcome::of(&mut capped).fails_with(parts).code, Some(1));
}

fn add_blob(sandbox: &Sandbox, media_type: &str, bytes: &[u8]) -> Value {
    sandbox.write(format!("layout/blobs/sha256/{}", Digest::of(bytes).hex()), bytes);
    json!(Descriptor::of(media_type, bytes))
}

/// Makes `oci:layout` one image.
fn write_image(sandbox: &Sandbox, config: &str, layers: &[Value]) {
    let config = add_blob(sandbox, media_type::OCI_CONFIG, config.as_bytes());
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
    write_index(sandbox, &add_blob(sandbox, media_type::OCI_MANIFEST, manifest.to_string().as_bytes()));
}

fn write_index(sandbox: &Sandbox, entry: &Value) {
    sandbox.write("layout/index.json", json!({"schemaVersion": 2, "manifests": [entry]}).to_string());
}

fn write_layer(sandbox: &Sandbox, blob: &[u8]) {
    let config = json!({"rootfs": {"type": "layers", "diff_ids": [Digest::of(b"another")]}});
    write_image(sandbox, &config.to_string(), &[add_blob(sandbox, media_type::OCI_LAYER_GZIP, blob)]);
}

#[test]
fn damage_is_named() {
    let image = moved_tree();
    let (layer, config) = (image.layers()[1].digest, image.id().hex());
    let sandbox = holding(image);
    sandbox.shell(
        "head -c 1600 image.tar > cut.tar; gzip < image.tar | head -c 600 > cut.tar.gz; : > empty.tar",
    );
    for (name, fault) in
        [("cut.tar", "ends inside"), ("cut.tar.gz", "incomplete"), ("empty.tar", "not a tar")]
    {
        assert_refused(&sandbox, &format!("docker-archive:{name}"), &[name, fault]);
    }
    let (blob, place) = (format!("blobs/sha256/{}", layer.hex()), format!("layer 2 ({})", layer.short()));
    for (damage, parts) in [
        (format!("rm {blob}"), [&*place, "is missing"]),
        (format!("truncate -s 50 {blob}"), [&place, "shorter"]),
        (format!("truncate -s 100G {blob}"), [&place, "longer"]),
        (format!("printf x | dd of={blob} bs=1 seek=4 conv=notrunc"), [&place, "does not match"]),
        (format!("rm {blob}; mkfifo {blob}"), [&place, "not a regular file"]),
        (format!("sed -i s/linux/xunil/ blobs/sha256/{config}"), [&config, "does not match"]),
        ("echo '{' > index.json".to_owned(), ["invalid", "line 2"]),
        ("truncate -s 100G index.json".to_owned(), ["index", "over the limit of 4194304 bytes"]),
    ] {
        sandbox.shell(&format!("rm -rf layout; mkdir layout; cd layout; tar -xf ../image.tar; {damage}"));
        assert_refused(&sandbox, "oci:layout", &parts);
    }
}

#[test]
fn documents_past_a_limit_are_refused() {
    let sandbox = Sandbox::new();
    let refused = |fault| assert_refused(&sandbox, "oci:layout", &[fault]);
    let huge = |media_type| json!(Descriptor::new(media_type, Digest::of(b""), 1 << 50));
    write_index(&sandbox, &huge(media_type::OCI_MANIFEST));
    refused("manifest is over the limit of 4194304 bytes");
    write_image(&sandbox, "{}", &[huge(media_type::OCI_LAYER)]);
    refused("a layer is over the limit");
    write_image(
        &sandbox,
        "{}",
        &vec![add_blob(&sandbox, media_type::OCI_LAYER, b""); limits::LAYERS as usize + 1],
    );
    refused("over the limit of 4096 layers");
    write_image(&sandbox, &" ".repeat(33 << 20), &[]);
    refused("image configuration is over the limit of 33554432 bytes");
    write_image(&sandbox, &format!(r#"{{"history":[{}{{}}]}}"#, "{},".repeat(300_000)), &[]);
    refused("over the limit of 250000 JSON values");
    write_image(&sandbox, &format!(r#"{{"x":{}"#, "[".repeat(100_000)), &[]);
    refused("recursion limit");
    let mut entry = huge(media_type::OCI_MANIFEST);
    for _ in 0..40 {
        let index = json!({"schemaVersion": 2, "manifests": [entry]});
        entry = add_blob(&sandbox, media_type::OCI_INDEX, index.to_string().as_bytes());
    }
    write_index(&sandbox, &entry);
    refused("over the limit of 32 manifests");
    sandbox.write("classic/c.json", json!({"author": "a".repeat(8 << 20)}).to_string());
    sandbox.write("classic/manifest.json", json!(vec![json!({"Config": "c.json"}); 50_000]).to_string());
    assert_refused(&sandbox, "docker-archive:classic", &["manifests and configurations is over the limit"]);
}

#[test]
fn tars_past_a_limit_are_refused_before_they_unpack() {
    let sandbox = holding(moved_tree());
    sandbox.shell(
        "truncate -s 2T big; tar -cSf sparse.tar big; tar -cf - big | head -c 50000000 | gzip -1 > big.tar.gz
         mkdir d; tar -cf deep.tar --transform \"s,d,$(printf 'a/%.0s' $(seq 1100)),\" d
         tar -cf - d | head -c 512 > many; for n in $(seq 17); do cat many many > twice; mv twice many; done
         gzip -1 many; (cat image.tar; head -c 50000000 /dev/zero) | gzip -1 > padded.tar.gz",
    );
    assert_refused(&sandbox, "oci-archive:big.tar.gz", &["archive is over the limit of 1099511627776 bytes"]);
    assert_refused(&sandbox, "oci-archive:many.gz", &["archive is over the limit of 100000 files"]);
    // What follows an archive's end is never spooled, so this one gets as far as the name.
    assert_refused(&sandbox, "oci-archive:padded.tar.gz:2", &["no image named"]);
    for (name, fault) in [
        ("big.tar.gz", "unpacked size is over the limit"),
        ("sparse.tar", "unpacked size is over the limit"),
        ("deep.tar", "1024 levels"),
    ] {
        write_layer(&sandbox, &fs::read(sandbox.context().join(name)).unwrap());
        assert_refused(&sandbox, "oci:layout", &["layer 1", fault]);
    }
}
