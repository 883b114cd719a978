//! Copying files into and out of a container. The container's half runs in it, so it sees the volumes and never
//! leaves the root. A stopped container is started for that, without its command.

use std::io::{self, PipeReader, Read, Write};
use std::path::Path;
use std::thread;

use overply_disk::OrDiskError;
use overply_runtime::{Cancel, Event, Limits, Network, Pack, Runtime, Spec, Stdio, Stream, Transfer, Unpack};
use overply_store::Durability;

use crate::control::Request;
use crate::{Container, Containers, Error, Result};

/// As for `docker cp`. A host's path of `-` is a tar archive on standard input or output.
#[derive(Clone, Debug)]
pub struct CopyOptions {
    pub source: String,
    pub destination: String,
    /// Otherwise copies belong to root in a container, and to this process's user on the host.
    pub keep_owners: bool,
    /// Whether a source that is a link stands for its target.
    pub follow_link: bool,
}

const ARCHIVE: &str = "-";

impl CopyOptions {
    fn halves(self, is_outward: bool) -> (Pack, Unpack) {
        let Self { source, destination, keep_owners, follow_link } = self;
        let is_archive = !is_outward && source == ARCHIVE;
        let unpack = Unpack {
            destination,
            keep_owners: keep_owners || is_archive,
            is_archive,
            is_untrusted: is_outward,
        };
        (Pack { source, follow_link }, unpack)
    }
}

impl Containers<'_> {
    pub fn copy_in(&self, name: &str, copy: CopyOptions) -> Result<()> {
        let (container, (pack, unpack)) = (self.find(name)?, copy.halves(false));
        let (reader, mut writer) = io::pipe().or_cannot("create", "a pipe")?;
        let is_archive = unpack.is_archive;
        let send = move || match is_archive {
            true => match io::copy(&mut io::stdin().lock(), &mut writer) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(error).or_cannot("read", "the input")?
                }
                _ => Ok(()),
            },
            false => Ok(pack.write_to(writer)?),
        };
        let receive = || self.transfer(&container, Transfer::Unpack(unpack), Some(reader), &mut io::sink());
        let (sent, received) = beside(send, receive)?;
        sent.and(received)
    }

    pub fn copy_out(&self, name: &str, copy: CopyOptions) -> Result<()> {
        let (container, (pack, unpack)) = (self.find(name)?, copy.halves(true));
        let send = |output: &mut dyn Write| self.transfer(&container, Transfer::Pack(pack), None, output);
        if unpack.destination == ARCHIVE {
            return send(&mut io::stdout().lock());
        }
        let (mut reader, mut writer) = io::pipe().or_cannot("create", "a pipe")?;
        let receive = move || Ok(unpack.read_from(reader.by_ref())?);
        let (received, sent) = beside(receive, move || send(&mut writer))?;
        sent.and(received)
    }

    /// An `output` whose reader has gone ends the transfer, and is no failure.
    fn transfer(
        &self,
        container: &Container,
        transfer: Transfer,
        input: Option<PipeReader>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let spec = |root: &Path| Spec {
            transfer: Some(transfer),
            user: String::new(),
            cwd: "/".into(),
            network: Network::None,
            limits: Limits::default(),
            ..self.spec(container, root)
        };
        let (stdio, cancel, mut written) =
            (Stdio::Observed { input, terminal: false }, Cancel::default(), Ok(()));
        let mut observer = |event: Event<'_>| {
            if let (Event::Output(Stream::Stdout, bytes), Ok(())) = (event, &written) {
                written = output.write_all(bytes).inspect_err(|_| cancel.cancel());
            }
        };
        let outcome = match self.claim_stopped(&container.id) {
            Err(Error::Running(_)) => {
                let connection = self.connect_running(container, Request::Exec)?;
                overply_runtime::join(connection, &spec(Path::new("/")), stdio, &cancel, &mut observer)
            }
            claimed => {
                let (records, _, _claim) = claimed?;
                drop(records);
                let (_alone, directory) = (self.lock_pauses(&container.id)?, self.directory(&container.id));
                std::fs::create_dir_all(&directory).or_cannot("create", directory.display())?;
                overply_runtime::wait_until_ended(&directory)?;
                let layer = self.store.writables().open(container.layer)?;
                let mounted = layer.mount(Durability::Durable)?;
                let outcome =
                    Runtime::default().run_observed(&spec(mounted.root()), stdio, &cancel, &mut observer);
                mounted.unmount()?;
                outcome
            }
        };
        match written.and_then(|()| output.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => written.or_cannot("write", "the archive")?,
        }
        if outcome?.success() { Ok(()) } else { Err(Error::CopyKilled) }
    }
}

/// Runs the host's half on a thread of its own.
fn beside(
    host: impl FnOnce() -> Result<()> + Send,
    container: impl FnOnce() -> Result<()>,
) -> Result<(Result<()>, Result<()>)> {
    thread::scope(|scope| {
        let host = thread::Builder::new().spawn_scoped(scope, host).or_cannot("start", "a thread")?;
        let inside = container();
        Ok((host.join().unwrap_or_else(|why| std::panic::resume_unwind(why)), inside))
    })
}
