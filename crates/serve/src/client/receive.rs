//! Fetching a client's directory, or its standard input.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use overply_builder::{Arriving, Cancel, DirectorySender, Inbox};
use overply_dockerfile::limits::MAX_FILE_BYTES;
use overply_tree::{ContentId, ContentReader, Entry, Kind, LinkId, Tree, TreePath};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::session::{Client, with_headers};
use super::stat;
use crate::wire::filesync::file_sync_client::FileSyncClient;
use crate::wire::upload::upload_client::UploadClient;
use crate::wire::{Chunk, Packet, Stat, packet};

/// The packets that wait for the build's thread. It takes all at once, which saves waking it for each.
const QUEUE: usize = 512;

pub struct ClientDirectory {
    pub client: Arc<Client>,
    pub name: String,
}

impl ClientDirectory {
    /// The contents of those of `paths` that are files, up to one byte more than the parsers accept.
    pub fn read<const N: usize>(&self, paths: [&str; N], scratch: &Path) -> io::Result<[Option<Vec<u8>>; N]> {
        let mut inbox = Inbox::new(scratch, Cancel::default())?;
        let tree = self.send(&paths.map(str::to_owned), &[], &mut inbox)?;
        let mut contents = [const { None }; N];
        for (path, content) in paths.into_iter().zip(&mut contents) {
            let node = tree
                .resolve(&TreePath::new(path))
                .and_then(|path| tree.get(&path))
                .map_err(io::Error::other)?;
            if let Some(file) = node.and_then(|node| node.entry.file()) {
                inbox.read_at(
                    file,
                    0,
                    content.insert(vec![0; file.size.min(MAX_FILE_BYTES as u64 + 1) as usize]),
                )?;
            }
        }
        Ok(contents)
    }
}

impl DirectorySender for ClientDirectory {
    fn send(&self, paths: &[String], excludes: &[&str], inbox: &mut Inbox) -> io::Result<Tree> {
        let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let mut values = vec![("dir-name", encode(&self.name))];
        values.extend(paths.iter().map(|path| ("followpaths", encode(path))));
        values.extend(excludes.iter().map(|rule| ("exclude-patterns", encode(&as_pattern(rule)))));
        let mut headers =
            vec![("dir-name-encoded", "1"), ("followpaths-encoded", "1"), ("exclude-patterns-encoded", "1")];
        headers.extend(values.iter().map(|(name, value)| (*name, value.as_str())));

        let (requests, to_send) = mpsc::unbounded_channel();
        let mut service = FileSyncClient::new(self.client.channel.clone());
        let request = with_headers(UnboundedReceiverStream::new(to_send), &headers)?;
        let mut stream = self.client.wait(service.diff_copy(request))?.into_inner();
        let (queue, mut queued) = mpsc::channel(QUEUE);
        self.client.runtime.spawn(async move {
            while let Some(packet) = stream.message().await.transpose()
                && queue.send(packet).await.is_ok()
            {}
        });
        let mut transfer = Transfer {
            inbox,
            requests,
            entries: Vec::new(),
            arriving: HashMap::new(),
            links: Vec::new(),
            is_listed: false,
        };
        let mut packets = Vec::new();
        while queued.blocking_recv_many(&mut packets, QUEUE) > 0 {
            for packet in packets.drain(..) {
                match packet.map_err(super::session::to_io)? {
                    packet if packet.kind() == packet::Kind::End => return transfer.into_tree(),
                    packet => transfer.take(packet)?,
                }
            }
        }
        Err(io::Error::other("the client stopped sending"))
    }
}

/// A line of an ignore file as the client's matcher wants it, which is without a slash at the start.
fn as_pattern(rule: &str) -> String {
    let (mark, path) = rule.strip_prefix('!').map_or(("", rule), |path| ("!", path.trim_start()));
    let relative = path.trim_start_matches('/');
    format!("{mark}{}", if relative.is_empty() { path } else { relative })
}

struct Transfer<'a> {
    inbox: &'a mut Inbox,
    requests: mpsc::UnboundedSender<Packet>,
    /// By id.
    entries: Vec<(TreePath, Option<Entry>)>,
    /// The files that were asked for and are not whole, with those that have started.
    arriving: HashMap<u32, Option<Box<Arriving>>>,
    /// The later names of hard links, each with the first.
    links: Vec<(TreePath, TreePath)>,
    is_listed: bool,
}

impl Transfer<'_> {
    fn take(&mut self, packet: Packet) -> io::Result<()> {
        match (packet.kind(), &packet.stat) {
            (packet::Kind::Stat, Some(stat)) => self.list(stat),
            (packet::Kind::Stat, None) => self.is_listed = true,
            (packet::Kind::Data, _) => self.fill(packet.id, &packet.data)?,
            _ => return Err(io::Error::other(String::from_utf8_lossy(&packet.data))),
        }
        if self.is_listed && self.arriving.is_empty() {
            self.request(packet::Kind::End, 0);
        }
        Ok(())
    }

    fn list(&mut self, stat: &Stat) {
        let (id, path, mut entry) =
            (self.entries.len() as u32, TreePath::new(&stat.path), stat::to_entry(stat));
        if let Some(Entry { kind: Kind::File(file), .. }) = &mut entry {
            if !stat.link.is_empty() {
                self.links.push((path.clone(), TreePath::new(&stat.link)));
            } else if file.size == 0 {
                file.id = Some(ContentId::of(b""));
            } else {
                self.arriving.insert(id, None);
                self.request(packet::Kind::Request, id);
            }
        }
        self.entries.push((path, entry));
    }

    fn fill(&mut self, id: u32, data: &[u8]) -> io::Result<()> {
        let (Some(slot), Some((path, Some(entry)))) =
            (self.arriving.get_mut(&id), self.entries.get_mut(id as usize))
        else {
            return Err(io::Error::other("the client sent a file that was not asked for"));
        };
        let mut arriving = slot.take().unwrap_or_else(|| Box::new(Arriving::new(path.clone(), entry.size())));
        if data.is_empty() {
            self.arriving.remove(&id);
            entry.kind = Kind::File(self.inbox.finish(*arriving)?);
        } else {
            self.inbox.append(&mut arriving, data)?;
            *slot = Some(arriving);
        }
        Ok(())
    }

    fn request(&self, kind: packet::Kind, id: u32) {
        if self.requests.send(Packet { kind: kind.into(), id, ..Packet::default() }).is_err() {
            tracing::debug!("the client takes no more requests, and its answer will say why");
        }
    }

    fn into_tree(self) -> io::Result<Tree> {
        if !self.is_listed || !self.arriving.is_empty() {
            return Err(io::Error::other("the client ended before it had sent everything"));
        }
        let mut tree = Tree::default();
        for (path, entry) in self.entries {
            entry.map_or(Ok(()), |entry| tree.put(&path, entry)).map_err(io::Error::other)?;
        }
        for (name, first) in self.links {
            let found =
                tree.get(&first).map_err(io::Error::other)?.filter(|node| node.entry.file().is_some());
            let found = found.ok_or_else(|| {
                io::Error::other(format!("{name} is a hard link to {first}, which is no file"))
            })?;
            // The same in every build, so that an edit elsewhere leaves these files as they are.
            let [a, b, c, d, e, f, g, h, ..] = ContentId::of(first.as_bytes()).0;
            let entry = Entry {
                link: Some(LinkId(u64::from_le_bytes([a, b, c, d, e, f, g, h]))),
                ..found.entry.clone()
            };
            tree.put(&first, entry.clone())
                .and_then(|()| tree.put(&name, entry))
                .map_err(io::Error::other)?;
        }
        Ok(tree)
    }
}

impl Client {
    /// Saves the tar on the client's standard input.
    pub fn receive_upload(&self, id: &str, path: &Path) -> io::Result<()> {
        let (mut service, mut file) = (UploadClient::new(self.channel.clone()), File::create(path)?);
        let headers = [("urlhost", "buildkit-session"), ("urlpath", &format!("/{id}"))];
        let mut chunks =
            self.wait(service.pull(with_headers(tokio_stream::empty::<Chunk>(), &headers)?))?.into_inner();
        while let Some(chunk) = self.wait(chunks.message())? {
            file.write_all(&chunk.data)?;
        }
        Ok(())
    }
}
