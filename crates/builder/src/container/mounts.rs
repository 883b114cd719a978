//! Everything that one container has mounted, and what keeps it there.

use std::path::Path;

use overply_runtime::Mount::{Bind, Tmpfs};
use overply_store::{Durability, Mounted, Store, Writable};

use super::secrets::MemoryDirectory;
use crate::executor::{AgentRelay, hand_over};
use crate::{BuildError, Mount, MountSource, Result};

#[derive(Default)]
pub(super) struct Mounts {
    pub list: Vec<overply_runtime::Mount>,
    /// What is written to a bind mount is thrown away with its layer.
    layers: Vec<(Mounted, Writable)>,
    relays: Vec<AgentRelay>,
    memory: Option<MemoryDirectory>,
}

impl Mounts {
    pub fn prepare(store: &Store, wanted: &[Mount<'_>], scratch: &Path) -> Result<Self> {
        let mut mounts = Self::default();
        for &Mount { ref source, target, read_only } in wanted {
            let source = match *source {
                MountSource::Snapshot { snapshot, path } => {
                    let layer = store.writables().create(snapshot)?;
                    let mounted = layer.mount(Durability::Volatile)?;
                    let source = mounted.root().join(path.as_path());
                    mounts.layers.push((mounted, layer));
                    source
                }
                MountSource::Cache(ref directory) => directory.clone(),
                MountSource::File { content, owner } => mounts.memory(scratch)?.add(content, owner)?,
                MountSource::Agent { socket, owner } => {
                    let relay = mounts.memory(scratch)?.new_path();
                    mounts.relays.push(AgentRelay::start(&relay, socket.to_owned())?);
                    hand_over(&relay, owner)?;
                    relay
                }
                MountSource::Tmpfs { size } => {
                    let mut options = vec!["exec".to_owned()];
                    options.extend(size.map(|size| format!("size={size}")));
                    options.extend(read_only.then(|| "ro".to_owned()));
                    mounts.list.push(Tmpfs { target: target.into(), options });
                    continue;
                }
            };
            mounts.list.push(Bind { source, target: target.into(), read_only });
        }
        Ok(mounts)
    }

    /// Fails if the command may have seen a bind mount vanish.
    pub fn release(self) -> Result<()> {
        let are_alive = self.layers.iter().all(|(mounted, _)| mounted.is_alive());
        if are_alive { Ok(()) } else { Err(BuildError::FilesystemLost) }
    }

    fn memory(&mut self, scratch: &Path) -> Result<&mut MemoryDirectory> {
        let memory = self.memory.take().map_or_else(|| MemoryDirectory::mount(scratch.join("memory")), Ok)?;
        Ok(self.memory.insert(memory))
    }
}
