//! Choosing an engine by trying what the host really does.

use std::sync::Arc;

use rustix::mount::{FsOpenFlags, fsopen};

use crate::format::Upper;
use crate::handle::Handle;
use crate::mount::mounter;
use crate::{Engine, EngineChoice, EngineDecision, Result, Snapshot, StoreError};

pub struct Engines(pub(crate) Arc<Handle>);

impl Engines {
    pub fn choice(&self) -> EngineChoice {
        self.0.shared.options.engine
    }

    /// As [`Engines::decide`], if this process has needed an engine.
    pub fn in_use(&self) -> Option<EngineDecision> {
        self.0.shared.engine.lock().clone()
    }

    /// The engine for new writable layers. The first call probes the host.
    pub fn decide(&self) -> Result<EngineDecision> {
        let mut decided = self.0.shared.engine.lock();
        if let Some(decision) = &*decided {
            return Ok(decision.clone());
        }
        // A store that cannot be opened is not an engine's fault.
        let has_pool = self.0.data()?.filesystem.pool.is_some();
        let mut passed_over = Vec::new();
        for &engine in self.choice().candidates() {
            // Whoever has mounted the pool is the host's root, on a filesystem with all that OverlayFS needs.
            let is_certain = has_pool && engine == Engine::Overlay && kernel_has_overlayfs();
            let obstacle = if is_certain { None } else { self.obstacle(engine)? };
            let Some(reason) = obstacle else {
                return Ok(decided.insert(EngineDecision { engine, passed_over }).clone());
            };
            tracing::debug!(%engine, reason, "passed over");
            passed_over.push((engine, reason));
        }
        let in_place =
            || (Engine::Overlay, "in-place was chosen, which mounts nothing and only builds".into());
        let (engine, reason) = passed_over.pop().unwrap_or_else(in_place);
        Err(StoreError::EngineUnavailable { engine, reason })
    }

    /// Why `engine` does not work here, if it does not.
    pub fn obstacle(&self, engine: Engine) -> Result<Option<String>> {
        if let Some(reason) = self.0.isolation().refusal() {
            return Ok(Some(reason.into()));
        }
        let (pending, parent) = (self.0.disposable_snapshot()?, Snapshot::default());
        mounter(engine).obstacle(&Upper { pending, parent, content: self.0.data()?.layers.clone() })
    }
}

fn kernel_has_overlayfs() -> bool {
    fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC).is_ok()
}
