//! Blobs at a level of compression that the user chose, and those of other images in another compression.

use std::io;

use overply_disk::OrDiskError;
use overply_image::layer::{self, Recoder, WriteOptions};
use overply_image::{Compression, Descriptor, decompress, limits};

use crate::pieces::Encoding;
use crate::{Layer, LayerForm, Layers, Result, StoreError};

/// How the blobs that are wanted differ from those that [`Layers::encode`] gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recoding {
    pub level: Option<u8>,
    /// Also convert the blobs that exist in another compression.
    pub force: bool,
}

impl Layers {
    /// `layer` with a new blob in the store, or as it is if `recoding` does not concern it.
    pub fn recode(&self, layer: &Layer, compression: Compression, recoding: Recoding) -> Result<Layer> {
        let is_concerned = match &layer.form {
            LayerForm::Blob(blob) => {
                recoding.force && Compression::from_media_type(&blob.media_type) != Some(compression)
            }
            LayerForm::Deferred { .. } => recoding.level.is_some(),
        };
        if !is_concerned {
            return Ok(layer.clone());
        }
        let level = recoding.level.map(|level| level.to_string()).unwrap_or_default();
        let key = format!("{} recoded {level}", Encoding::key(layer.diff_id, compression));
        let blob = match self.records.get::<Encoding>(&key)? {
            Some(known) => known.blob,
            None => {
                let blob = self.write_recoded(layer, compression, recoding.level)?;
                self.records.put_later(&key, &Encoding::whole(blob.clone()))?;
                blob
            }
        };
        Ok(Layer { diff_id: layer.diff_id, form: LayerForm::Blob(blob.into()), source: None })
    }

    fn write_recoded(
        &self,
        layer: &Layer,
        compression: Compression,
        level: Option<u8>,
    ) -> Result<Descriptor> {
        let (mut writer, name) = (self.blobs.writer()?, layer.diff_id.short());
        let mut recoder = Recoder::new(&mut writer, compression, level).or_cannot("compress layer", &name)?;
        match &layer.form {
            LayerForm::Blob(blob) => {
                self.fetch(layer)?;
                let plain = self.blobs.file(blob.digest).and_then(decompress);
                plain
                    .and_then(|plain| {
                        io::copy(&mut io::Read::take(plain, limits::UNPACKED_BYTES), &mut recoder)
                    })
                    .or_cannot("convert layer", &name)?;
            }
            LayerForm::Deferred { changes, clamp_mtime, .. } => {
                let changes = overply_tree::decode_changes(&self.blobs.read(*changes)?)?;
                let (compression, clamp_mtime) = (Compression::Uncompressed, *clamp_mtime);
                let options = WriteOptions { compression, clamp_mtime, ..WriteOptions::default() };
                layer::write(&changes, &*self.snapshots.content()?, &options, &mut recoder)
                    .map_err(|error| StoreError::WriteLayer(error.into()))?;
            }
        }
        let (plain, blob) = recoder.finish().or_cannot("compress layer", &name)?;
        if plain.diff_id != layer.diff_id {
            return Err(overply_image::Error::DigestMismatch {
                expected: layer.diff_id,
                actual: plain.diff_id,
            }
            .into());
        }
        writer.commit(blob.digest)?;
        Ok(blob)
    }
}
