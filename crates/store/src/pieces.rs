//! The blobs that were compressed here, and the pieces of them that a later layer can reuse.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;

use overply_image::layer::{ENCODING_VERSION, Piece, PieceCache, PieceKey, Written};
use overply_image::{Compression, Descriptor, Digest};
use serde::{Deserialize, Serialize};

use crate::{Blobs, Held, Record, Records, Result};

/// About 50 GB of tars, taken from the most recently used blobs.
const MAX_KNOWN_PIECES: usize = 50_000;

/// One tar in one compression.
#[derive(Serialize, Deserialize)]
pub(crate) struct Encoding {
    pub blob: Descriptor,
    /// Key in hex, offset, length and checksum.
    pieces: Vec<(String, u64, u32, u32)>,
}

impl Encoding {
    pub fn key(diff_id: Digest, compression: Compression) -> String {
        format!("{diff_id} {compression} {ENCODING_VERSION}")
    }

    /// One that was compressed elsewhere, so that its pieces are not known.
    pub fn whole(blob: Descriptor) -> Self {
        Self { blob, pieces: Vec::new() }
    }

    pub fn new(written: &Written) -> Self {
        let stored = |piece: &Piece| (hex::encode(piece.key), piece.offset, piece.len, piece.checksum);
        // A long hole is the same piece many thousand times.
        let mut seen = HashSet::new();
        let pieces = written.pieces.iter().filter(|piece| seen.insert(piece.key));
        Self { blob: written.blob.clone(), pieces: pieces.map(stored).collect() }
    }
}

impl Record for Encoding {
    const KIND: &'static str = "encoding";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        vec![Held::Blob(self.blob.digest)]
    }
}

/// A blob that is collected meanwhile only means that its pieces are compressed again.
pub(crate) struct KnownPieces<'a> {
    blobs: &'a Blobs,
    pieces: HashMap<PieceKey, (Digest, Piece)>,
    /// The blob that is being written.
    output: Arc<File>,
}

impl<'a> KnownPieces<'a> {
    pub fn load(records: &Records, blobs: &'a Blobs, output: File) -> Result<Self> {
        let mut pieces = HashMap::new();
        for (_, encoding) in records.list::<Encoding>()? {
            for (hex_key, offset, len, checksum) in encoding.pieces {
                let mut key = PieceKey::default();
                if pieces.len() < MAX_KNOWN_PIECES && hex::decode_to_slice(hex_key, &mut key).is_ok() {
                    pieces.entry(key).or_insert((encoding.blob.digest, Piece { key, offset, len, checksum }));
                }
            }
        }
        Ok(Self { blobs, pieces, output: output.into() })
    }
}

impl PieceCache for KnownPieces<'_> {
    fn get(&self, key: &PieceKey) -> Option<Vec<u8>> {
        self.blobs.0.recent.piece(key).or_else(|| {
            let (blob, piece) = self.pieces.get(key)?;
            piece.read_from(&self.blobs.file(*blob).ok()?)
        })
    }

    fn note(&self, written: Piece) {
        self.blobs.0.recent.add_piece(&self.output, written);
    }
}
