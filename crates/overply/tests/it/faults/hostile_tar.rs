//! Tars and images that no honest tool would write.

use std::sync::Arc;

use overply_image::{Digest, Export, Image, ImageConfig, MemoryBlobs, Platform, media_type};

use crate::sandbox::Sandbox;

#[derive(Clone, Default)]
pub struct Tar(Vec<u8>);

impl Tar {
    pub fn file(self, path: &str, text: &str) -> Self {
        self.entry(b'0', &[("path", path)], text)
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(b'2', &[("path", path), ("linkpath", target)], "")
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(b'1', &[("path", path), ("linkpath", target)], "")
    }

    pub fn whiteout_device(self, path: &str) -> Self {
        self.entry(b'3', &[("path", path)], "")
    }

    /// `fields` are PAX records.
    pub fn entry(self, kind: u8, fields: &[(&str, &str)], text: &str) -> Self {
        let record = |(name, value): &(&str, &str)| {
            let rest = format!(" {name}={value}\n");
            let length =
                (rest.len()..).find(|length| length.to_string().len() + rest.len() == *length).unwrap();
            format!("{length}{rest}")
        };
        self.block(b'x', &fields.iter().map(record).collect::<String>()).block(kind, text)
    }

    fn block(mut self, kind: u8, data: &str) -> Self {
        let mut header = [0; 512];
        let fields = [
            (0, "name"),
            (100, "0000755"),
            (124, &format!("{:011o}", data.len())),
            (148, "        "),
            (257, "ustar\x0000"),
        ];
        for (offset, text) in fields {
            header[offset..offset + text.len()].copy_from_slice(text.as_bytes());
        }
        header[156] = kind;
        let checksum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{checksum:06o}\0").as_bytes());
        self.0.extend(header.iter().chain(data.as_bytes()));
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        [&self.0[..], &[0; 1024]].concat()
    }
}

/// The arguments of `build` that make `FROM hostile` an image with these layers.
pub fn image_of(sandbox: &Sandbox, layers: &[Tar]) -> String {
    let (mut config, mut blobs) = (ImageConfig::new(&Platform::host()), MemoryBlobs::default());
    config.rootfs.diff_ids = layers.iter().map(|layer| Digest::of(&layer.bytes())).collect();
    let descriptors = layers.iter().map(|layer| blobs.insert(media_type::OCI_LAYER, layer.bytes())).collect();
    let image = Image::new(&config, descriptors, Arc::new(blobs)).unwrap();
    let layout = sandbox.path(&image.id().short());
    let export = Export::new(vec!["hostile:latest".parse().unwrap()], vec![image]);
    overply_image::write_layout(&layout, &[export]).unwrap();
    format!("--build-context=hostile=oci-layout://{}:latest", layout.display())
}
