//! Choosing an engine by trying what the host really does.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use overply_disk::OrDiskError;
use rustix::fs::XattrFlags;

use super::kernel::{self, OverlayMount, XattrPrefix};
use super::{Durability, Engine, EngineChoice};
use crate::{Result, Store, StoreError, locked};

#[derive(Clone, Debug)]
pub struct EngineDecision {
    pub engine: Engine,
    /// The engines that `auto` tried first, each with why it does not work.
    pub passed_over: Vec<(Engine, String)>,
}

impl Store {
    pub fn engine_choice(&self) -> EngineChoice {
        self.0.options.engine
    }

    /// As [`Store::engine`], if this process has needed one.
    pub fn engine_in_use(&self) -> Option<EngineDecision> {
        locked(&self.0.engine).clone()
    }

    /// The engine for new writable layers. The first call probes the host.
    pub fn engine(&self) -> Result<EngineDecision> {
        let mut decided = locked(&self.0.engine);
        if let Some(decision) = &*decided {
            return Ok(decision.clone());
        }
        // A store that cannot be opened is not an engine's fault.
        self.data()?;
        let (preferred, last) = match self.engine_choice() {
            EngineChoice::Auto => (vec![Engine::Overlay, Engine::Fuse], Engine::Classic),
            EngineChoice::Only(engine) => (Vec::new(), engine),
        };
        let mut passed_over = Vec::new();
        for engine in preferred.into_iter().chain([last]) {
            match self.probe(engine) {
                Ok(()) => return Ok(decided.insert(EngineDecision { engine, passed_over }).clone()),
                Err(StoreError::EngineUnavailable { reason, .. }) => passed_over.push((engine, reason)),
                Err(other) => return Err(other),
            }
        }
        let reason = passed_over.pop().map(|(_, reason)| reason).unwrap_or_default();
        Err(StoreError::EngineUnavailable { engine: last, reason })
    }

    /// Gives [`StoreError::EngineUnavailable`], with the reason, if `engine` does not work here.
    pub fn probe(&self, engine: Engine) -> Result<()> {
        if let Some(reason) = overply_sys::isolation::refusal() {
            return Err(StoreError::EngineUnavailable { engine, reason: reason.into() });
        }
        match engine {
            Engine::Overlay | Engine::Classic => self.probe_kernel(engine),
            Engine::Fuse => super::fuse::probe(self),
        }
    }

    /// Asked of the kernel's permission check alone: replacing an attribute that is not there writes nothing.
    pub(super) fn has_trusted_xattrs(&self) -> Result<bool> {
        let set = rustix::fs::setxattr(self.data()?.snapshots(), "trusted.overply", b"", XattrFlags::REPLACE);
        Ok(set != Err(rustix::io::Errno::PERM))
    }

    /// A mount can succeed with its features silently off, so this looks at what it leaves behind.
    fn probe_kernel(&self, engine: Engine) -> Result<()> {
        let unavailable = |reason: String| StoreError::EngineUnavailable { engine, reason };
        let prefix = if self.has_trusted_xattrs()? { XattrPrefix::Trusted } else { XattrPrefix::User };
        if engine == Engine::Overlay && prefix == XattrPrefix::User {
            return Err(unavailable(
                "the kernel allows redirect_dir and metacopy only to the host's root".into(),
            ));
        }
        let draft = self.draft()?;
        let (lower, root, upper) =
            (draft.directory.join("lower"), draft.directory.join("root"), draft.files());
        let create = || {
            fs::create_dir_all(lower.join("directory"))?;
            fs::create_dir(&root)?;
            fs::write(lower.join("file"), "x")
        };
        create().or_cannot("write to", draft.directory.display())?;
        // Volatile even for `classic`, or the unmount would sync the whole filesystem.
        let options = kernel::options(engine, prefix, Durability::Durable) + ",volatile";
        let mount = OverlayMount::new(&[lower], &draft.directory, &root, &options)
            .map_err(|error| unavailable(error.to_string()))?;
        let has = |name: &str, attribute: &str| {
            rustix::fs::getxattr(
                upper.join(name),
                [prefix.bytes(), attribute.as_bytes()].concat(),
                &mut [0; 256],
            )
            .is_ok()
        };
        let (directory, file) = (root.join("directory"), root.join("file"));
        let works = match engine {
            Engine::Overlay => {
                fs::rename(&directory, root.join("moved")).is_ok()
                    && fs::set_permissions(&file, fs::Permissions::from_mode(0o400)).is_ok()
                    && has("moved", "redirect")
                    && has("file", "metacopy")
            }
            _ => {
                fs::remove_dir(&directory).and_then(|()| fs::create_dir(&directory)).is_ok()
                    && has("directory", "opaque")
            }
        };
        mount.unmount()?;
        works.then_some(()).ok_or_else(|| {
            unavailable("the store's filesystem lacks the extended attributes that it needs".into())
        })
    }
}
