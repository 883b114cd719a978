//! The SSH agents of `--ssh`. Keys are served by an `ssh-agent` that lives as long as the build.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use overply_store::Store;

use super::values::SshFlag;
use crate::failure::Failure;

#[derive(Default)]
pub struct Agents {
    pub sockets: BTreeMap<String, PathBuf>,
    started: Vec<Child>,
}

impl Agents {
    pub fn start(flags: &[SshFlag], store: &Store) -> Result<Self, Failure> {
        let mut agents = Self::default();
        for (number, flag) in flags.iter().enumerate() {
            let is_socket = |path: &Path| path.metadata().is_ok_and(|found| found.file_type().is_socket());
            let socket = match &flag.paths[..] {
                [socket] if is_socket(socket) => socket.clone(),
                keys => {
                    let socket = store.scratch()?.join(format!("agent{number}"));
                    agents
                        .serve(keys, &socket)
                        .map_err(|failure| failure.context(format_args!("--ssh {}", flag.id)))?;
                    socket
                }
            };
            agents.sockets.insert(flag.id.clone(), socket);
        }
        Ok(agents)
    }

    fn serve(&mut self, keys: &[PathBuf], socket: &Path) -> Result<(), Failure> {
        let missing =
            |error| Failure::new(format!("key files need OpenSSH's ssh-agent and ssh-add: {error}"));
        // The shell's input ends when we do, however that happens, and then so does the agent.
        let mut agent = Command::new("ssh-agent");
        agent.arg("-a").arg(socket).args(["sh", "-c", "trap '' INT; echo; read -r _; kill $SSH_AGENT_PID"]);
        let mut agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(missing)?;
        let ready = agent.stdout.take();
        self.started.push(agent);
        ready.map(BufReader::new).and_then(|ready| ready.lines().next());
        let added = Command::new("ssh-add")
            .arg("--")
            .args(keys)
            .env("SSH_AUTH_SOCK", socket)
            .output()
            .map_err(missing)?;
        if !added.status.success() {
            return Err(Failure::new(String::from_utf8_lossy(added.stderr.trim_ascii())));
        }
        Ok(())
    }
}

impl Drop for Agents {
    fn drop(&mut self) {
        for agent in &mut self.started {
            if let Err(error) = agent.wait() {
                tracing::debug!(%error, "cannot wait for ssh-agent");
            }
        }
    }
}
