//! What one piece of work has compressed, and has not published yet or may never need.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use overply_image::Compression;
use overply_image::layer::{Piece, PieceKey, Written};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

/// A blob of fewer bytes is not worth keeping a file open for.
const WORTH_KEEPING_BYTES: u64 = 1 << 20;
/// Bounds the files that are open.
const MAX_EARLY_BLOBS: usize = 64;

#[derive(Default)]
pub(crate) struct Recent {
    pieces: Mutex<HashMap<PieceKey, (Arc<File>, Piece)>>,
    /// Blobs that were written before anything asked for them, by their list of changes. They enter the
    /// store only if something does.
    early: Mutex<HashMap<(String, Compression), (NamedTempFile, Written)>>,
}

impl Recent {
    pub fn add_piece(&self, blob: &Arc<File>, piece: Piece) {
        if piece.offset >= WORTH_KEEPING_BYTES {
            self.pieces.lock().entry(piece.key).or_insert_with(|| (blob.clone(), piece));
        }
    }

    pub fn piece(&self, key: &PieceKey) -> Option<Vec<u8>> {
        let (blob, piece) = self.pieces.lock().get(key).cloned()?;
        piece.read_from(&blob)
    }

    pub fn add_early(&self, key: String, compression: Compression, blob: NamedTempFile, written: Written) {
        let mut early = self.early.lock();
        if early.len() < MAX_EARLY_BLOBS {
            early.insert((key, compression), (blob, written));
        }
    }

    pub fn take_early(&self, key: &str, compression: Compression) -> Option<(NamedTempFile, Written)> {
        self.early.lock().remove(&(key.to_owned(), compression))
    }
}
