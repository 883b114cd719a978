//! Choosing an engine by trying what the host really does.

use std::sync::Arc;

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
        self.0.data()?;
        let mut passed_over = Vec::new();
        for &engine in self.choice().candidates() {
            let Some(reason) = self.obstacle(engine)? else {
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
