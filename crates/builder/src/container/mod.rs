//! The executor that mounts a writable layer, runs a container on it, and seals the layer.

mod mounts;
mod secrets;

use std::io::IsTerminal;

use overply_disk::OrDiskError;
use overply_plan::{Network, RunOp};
use overply_runtime::{Cancel, Runtime, Spec, Stdio};
use overply_store::{Durability, Engine, EngineChoice, Snapshot, Store};
use overply_tree::Observations;

use self::mounts::Mounts;
use crate::executor::ONLY_FUSE_OBSERVES;
use crate::{BuildError, Console, Executor, Process, Ran, Result};

/// Mounts with the store's engine, so the process must be in a mount namespace of its own.
#[derive(Default)]
pub struct ContainerExecutor(pub Runtime);

impl Executor for ContainerExecutor {
    /// Whoever asks for Docker's behaviour wants to see it, not the cached result of another engine.
    fn key_part(&self, store: &Store, _: &RunOp) -> Option<&'static str> {
        (store.engines().choice() == EngineChoice::Only(Engine::Classic)).then_some("classic")
    }

    fn obstacle_to_observing(&self, store: &Store) -> Result<Option<String>> {
        if !store.engines().choice().candidates().contains(&Engine::Fuse) {
            return Ok(Some(ONLY_FUSE_OBSERVES.into()));
        }
        let obstacle = store.engines().obstacle(Engine::Fuse)?;
        Ok(obstacle.map(|reason| format!("{ONLY_FUSE_OBSERVES}, and it does not work here ({reason})")))
    }

    fn run(
        &self,
        store: &Store,
        parent: &Snapshot,
        process: &Process<'_>,
        console: &mut Console<'_>,
        cancel: &Cancel,
    ) -> Result<Ran> {
        let scratch = store.scratch()?;
        let scratch = tempfile::tempdir_in(&scratch).or_cannot("create a directory in", scratch.display())?;
        let mounts = Mounts::prepare(store, &process.mounts, scratch.path())?;
        let layer = match process.is_observed {
            true => store.writables().create_for(Engine::Fuse, parent)?,
            false => store.writables().create(parent)?,
        };
        let mounted =
            if process.is_observed { layer.mount_observed()? } else { layer.mount(Durability::Volatile)? };
        let spec = Spec {
            env: process.env.clone(),
            cwd: process.cwd.into(),
            user: process.user.into(),
            hostname: process.hostname.into(),
            network: match process.network {
                Network::None => overply_runtime::Network::None,
                Network::Default => overply_runtime::Network::Private,
                Network::Host => overply_runtime::Network::Host,
            },
            extra_hosts: process.extra_hosts.to_vec(),
            limits: process.limits.clone(),
            mounts: mounts.list.clone(),
            ..Spec::new(mounted.root(), scratch.path(), process.argv.to_vec())
        };
        let mut capture = |stream, bytes: &[u8]| console.write(stream, bytes);
        let exit = self.0.run(&spec, Stdio::Capture(&mut capture), cancel);
        if !mounted.is_alive() {
            return Err(BuildError::FilesystemLost);
        }
        let exit = exit?;
        if !exit.success() {
            let failure = console.failure(exit.code(), || self.open_shell(spec));
            // A filesystem that failed is the cause of whatever the command then did.
            mounted.unmount()?;
            return Err(failure);
        }
        mounts.release()?;
        let (looks, ran) = (mounted.observations(), Ran::from(layer.seal(mounted)?));
        let observations = looks.map(|looks| Observations::new(looks, &ran.effects, parent.tree()));
        Ok(Ran { observations: observations.transpose()?, ..ran })
    }
}

impl ContainerExecutor {
    /// The shell sees the files as the command left them, with its variables and its mounts.
    fn open_shell(&self, spec: Spec) -> Result<()> {
        let stdio = match std::io::stdin().is_terminal() {
            true => Stdio::Terminal { stdin: true },
            false => Stdio::Inherit { stdin: true },
        };
        self.0.run(&Spec { argv: vec!["/bin/sh".into()], ..spec }, stdio, &Cancel::default())?;
        Ok(())
    }
}
