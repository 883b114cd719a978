//! Reports on blobs in transit.

use std::io::{self, Read};
use std::sync::Arc;

use overply_image::{Descriptor, Digest};

/// Bytes between two reports on one blob.
const REPORT_EVERY: u64 = 256 << 10;

/// What has become of one layer so far. Manifests and configurations are not reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub digest: Digest,
    pub size: u64,
    pub state: TransferState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferState {
    /// This many bytes have moved. The count starts over when an upload is tried again.
    Moving(u64),
    Downloaded,
    Uploaded,
    /// The repository had it already.
    Exists,
    /// The registry took it from another of its repositories.
    Mounted,
}

#[derive(Clone, Default)]
pub(crate) struct Progress(pub(crate) Option<Arc<dyn Fn(Transfer) + Send + Sync>>);

impl Progress {
    pub(crate) fn report(&self, blob: &Descriptor, state: TransferState) {
        if let Some(callback) = &self.0
            && overply_image::Compression::from_media_type(&blob.media_type).is_some()
        {
            callback(Transfer { digest: blob.digest, size: blob.size, state });
        }
    }

    /// Reports the bytes read from `inner`, and `at_end` once it has ended well.
    pub(crate) fn meter<R>(&self, blob: &Descriptor, inner: R, at_end: Option<TransferState>) -> Metered<R> {
        self.report(blob, TransferState::Moving(0));
        Metered { inner, progress: self.clone(), blob: blob.clone(), moved: 0, at_end }
    }
}

pub(crate) struct Metered<R> {
    inner: R,
    progress: Progress,
    blob: Descriptor,
    moved: u64,
    at_end: Option<TransferState>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let before = self.moved;
        self.moved += count as u64;
        if self.moved / REPORT_EVERY > before / REPORT_EVERY {
            self.progress.report(&self.blob, TransferState::Moving(self.moved));
        } else if let Some(state) = self.at_end.take_if(|_| count == 0 && !buffer.is_empty()) {
            self.progress.report(&self.blob, state);
        }
        Ok(count)
    }
}
