//! OCI layouts on the client's machine, which it offers as content stores.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use overply_builder::SentLayout;
use overply_image::{BlobReader, BlobSource, Descriptor, Digest, Layout};
use tonic::{Code, Request, Streaming};

use super::send::chunks;
use super::session::{Client, to_io, with_headers};
use crate::wire::content::content_client::ContentClient;
use crate::wire::content::write_request::Action;
use crate::wire::content::{BlobRequest, ReadResponse, WriteRequest};

const STORE_HEADER: &str = "buildkit-attachable-store-id";

struct Blobs {
    client: Arc<Client>,
    store: String,
}

struct Download {
    client: Arc<Client>,
    chunks: Streaming<ReadResponse>,
    chunk: io::Cursor<Vec<u8>>,
}

impl Client {
    /// The document `digest` of `store`, and what it points to. A blob is fetched when it is read.
    pub fn layout(self: &Arc<Self>, store: &str, name: &str, digest: &str) -> io::Result<SentLayout> {
        let digest: Digest = digest.parse().map_err(io::Error::other)?;
        let size =
            self.blob_size(store, digest)?.ok_or_else(|| io::Error::other(format!("it has no {digest}")))?;
        let blobs = Arc::new(Blobs { client: self.clone(), store: store.to_owned() });
        Ok(SentLayout { name: name.to_owned(), entry: Descriptor::new("", digest, size), blobs })
    }

    /// Sends the blobs that `store` lacks of the layout in `directory`, and gives the layout's first entry.
    pub fn send_layout(&self, store: &str, directory: &Path) -> io::Result<Descriptor> {
        let layout = Layout::open_directory(directory).map_err(io::Error::other)?;
        for blob in fs::read_dir(directory.join("blobs/sha256"))? {
            let blob = blob?;
            let digest = Digest::from_hex(&blob.file_name().to_string_lossy()).map_err(io::Error::other)?;
            if self.blob_size(store, digest)?.is_none() {
                self.send_blob(store, digest, File::open(blob.path())?)?;
            }
        }
        let entry =
            layout.index().manifests.first().ok_or_else(|| io::Error::other("nothing was written"))?;
        Ok(Descriptor::new(&entry.media_type, entry.digest, entry.size))
    }

    fn blob_size(&self, store: &str, digest: Digest) -> io::Result<Option<u64>> {
        let found = self.ask(ContentClient::new(self.channel.clone()).info(request(store, digest)?))?;
        Ok(found.and_then(|found| found.info).map(|info| info.size.cast_unsigned()))
    }

    fn send_blob(&self, store: &str, digest: Digest, file: File) -> io::Result<()> {
        let (total, mut offset) = (file.metadata()?.len().cast_signed(), 0);
        // Two targets may send one blob at once, and an upload's name is a lock.
        let id = format!("{}-{:p}", digest.hex(), self);
        let messages = chunks(file).chain([Ok(Vec::new())]).map(|data| {
            let data = data?;
            let action = if data.is_empty() { Action::Commit } else { Action::Write }.into();
            let at = offset;
            offset += data.len() as i64;
            Ok(WriteRequest { action, id: id.clone(), total, digest: digest.to_string(), offset: at, data })
        });
        let (mut service, store) = (ContentClient::new(self.channel.clone()), store.to_owned());
        self.upload(messages, |messages| async move {
            let request = with_headers(messages, &[(STORE_HEADER, &store)])?;
            let written = async {
                let mut answers = service.write(request).await?.into_inner();
                while answers.message().await?.is_some() {}
                Ok::<_, tonic::Status>(())
            };
            written.await.or_else(|status| {
                if status.code() == Code::AlreadyExists { Ok(()) } else { Err(to_io(status)) }
            })
        })
    }
}

fn request(store: &str, digest: Digest) -> io::Result<Request<BlobRequest>> {
    with_headers(BlobRequest { digest: digest.to_string() }, &[(STORE_HEADER, store)])
}

impl BlobSource for Blobs {
    fn open(&self, blob: &Descriptor) -> io::Result<BlobReader> {
        let mut service = ContentClient::new(self.client.channel.clone());
        let chunks = self.client.wait(service.read(request(&self.store, blob.digest)?))?.into_inner();
        Ok(Box::new(Download { client: self.client.clone(), chunks, chunk: io::Cursor::default() }))
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let Some(chunk) = self.client.wait(self.chunks.message())? else { break };
            self.chunk = io::Cursor::new(chunk.data);
        }
        self.chunk.read(buffer)
    }
}
