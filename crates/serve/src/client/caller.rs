//! Secrets, SSH agents and logins, each asked of the build's own client when a step needs it.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use overply_builder::{BuildError, LentImages};
use overply_store::Store;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tokio_util::io::ReaderStream;

use super::session::{Channel, Client, to_io, with_headers};
use crate::wire::filesync::auth_client::AuthClient;
use crate::wire::secrets::secrets_client::SecretsClient;
use crate::wire::ssh::ssh_client::SshClient;
use crate::wire::{Chunk, filesync, secrets, ssh};

/// For a build whose steps are done.
pub enum Command {
    Lend(oneshot::Sender<Result<LentImages, BuildError>>),
    Export,
    Stop,
}

/// Tells that a build's steps are done, and brings what it is to do then.
pub type Pause = (oneshot::Sender<()>, mpsc::Receiver<Command>);

pub struct Caller {
    client: Arc<Client>,
    store: Store,
    pause: Mutex<Option<Pause>>,
    agents: Mutex<HashMap<String, Agent>>,
}

/// A socket that leads to the client's agent, for as long as this lasts.
struct Agent {
    socket: PathBuf,
    _directory: File,
    _accepting: JoinSet<()>,
}

impl Caller {
    pub fn new(client: Arc<Client>, store: Store, pause: Option<Pause>) -> Self {
        Self { client, store, pause: Mutex::new(pause), agents: Mutex::default() }
    }

    fn forward(&self, id: &str, number: usize) -> io::Result<Agent> {
        // A socket's address is short, and the store's path may not be. git opens it from another process.
        let directory = File::open(self.store.scratch().map_err(io::Error::other)?)?;
        let socket =
            PathBuf::from(format!("/proc/{}/fd/{}/agent{number}", std::process::id(), directory.as_raw_fd()));
        let _runtime = self.client.runtime.enter();
        let (listener, channel, id) =
            (UnixListener::bind(&socket)?, self.client.channel.clone(), id.to_owned());
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let relayed = relay(stream, channel.clone(), id.clone());
                tokio::spawn(async {
                    relayed.await.inspect_err(|error| tracing::debug!(%error, "an SSH agent broke"))
                });
            }
        });
        Ok(Agent { socket, _directory: directory, _accepting: accepting })
    }
}

async fn relay(stream: UnixStream, channel: Channel, id: String) -> io::Result<()> {
    let (asked, mut answered) = stream.into_split();
    let asked = ReaderStream::new(asked).map_while(|data| Some(Chunk { data: data.ok()? }));
    let answers =
        SshClient::new(channel).forward_agent(with_headers(asked, &[("buildkit.ssh.id", &id)])?).await;
    let mut answers = answers.map_err(to_io)?.into_inner();
    while let Some(chunk) = answers.message().await.map_err(to_io)? {
        answered.write_all(&chunk.data).await?;
    }
    Ok(())
}

impl overply_builder::Caller for Caller {
    fn secret(&self, id: &str) -> io::Result<Option<Vec<u8>>> {
        let mut service = SecretsClient::new(self.client.channel.clone());
        Ok(self
            .client
            .ask(service.get_secret(secrets::SecretRequest { id: id.into() }))?
            .map(|secret| secret.data.into()))
    }

    fn agent(&self, id: &str) -> io::Result<Option<PathBuf>> {
        let mut agents = self.agents.lock();
        if !agents.contains_key(id) {
            let mut service = SshClient::new(self.client.channel.clone());
            // An agent that the client lacks is an error like any other.
            if let Err(error) = self.client.wait(service.check_agent(ssh::AgentRequest { id: id.into() })) {
                tracing::debug!(%error, "the client has no SSH agent {id}");
                return Ok(None);
            }
            let agent = self.forward(id, agents.len())?;
            agents.insert(id.to_owned(), agent);
        }
        Ok(agents.get(id).map(|agent| agent.socket.clone()))
    }

    fn login(&self, registry: &str) -> io::Result<Option<(String, String)>> {
        let host = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
        let mut service = AuthClient::new(self.client.channel.clone());
        let login = self.client.ask(service.credentials(filesync::LoginRequest { host: host.into() }))?;
        Ok(login.filter(|login| !login.secret.is_empty()).map(|login| (login.user, login.secret)))
    }

    fn confirm_export(&self, lend: &dyn Fn() -> Result<LentImages, BuildError>) -> Result<(), BuildError> {
        // A build that starts again, without a damaged cache, has been confirmed already.
        let Some((steps_done, commands)) = self.pause.lock().take() else { return Ok(()) };
        steps_done.send(()).map_err(|()| BuildError::Cancelled)?;
        loop {
            match commands.recv() {
                Ok(Command::Export) => return Ok(()),
                Ok(Command::Lend(borrower)) => {
                    if borrower.send(lend()).is_err() {
                        tracing::debug!("the target that wanted this one has gone");
                    }
                }
                Ok(Command::Stop) | Err(_) => return Err(BuildError::Cancelled),
            }
        }
    }
}
