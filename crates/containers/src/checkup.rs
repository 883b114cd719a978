//! What this host offers a store, found by trying.

use std::path::Path;

use overply_pool::{Pool, Unavailable};
use overply_store::{Engine, EngineChoice, Filesystem, Store, StoreError};

use crate::Result;

pub struct Checkup {
    /// `None` if nothing can be mounted.
    pub engine: Option<Engine>,
    /// The engines that were tried in vain, each with the reason.
    pub passed_over: Vec<(Engine, String)>,
    /// The kind of filesystem that the store is on.
    pub host_filesystem: &'static str,
    pub has_reflink: bool,
    pub has_pool: bool,
    /// What would keep a new store from the pool that this one lacks.
    pub pool_obstacle: Option<Unavailable>,
}

impl Checkup {
    pub fn of(store: &Store) -> Result<Self> {
        let has_pool = store.filesystem()? == Filesystem::Pool;
        let (engine, passed_over) = match store.engine() {
            Ok(decision) => (Some(decision.engine), decision.passed_over),
            Err(StoreError::EngineUnavailable { .. }) => (None, refusals(store)),
            Err(error) => return Err(error.into()),
        };
        let scratch = store.scratch()?;
        let has_reflink = overply_pool::has_reflink(&scratch);
        let trial = (!has_pool && !has_reflink).then(|| Pool::new(scratch.join("pool.xfs")).create());
        let pool_obstacle = match trial {
            Some(Err(overply_pool::Error::Unavailable(reason))) => Some(reason),
            Some(Err(error)) => return Err(StoreError::from(error).into()),
            _ => None,
        };
        let host_filesystem = filesystem_name(&scratch);
        Ok(Self { engine, passed_over, host_filesystem, has_reflink, has_pool, pool_obstacle })
    }
}

fn refusals(store: &Store) -> Vec<(Engine, String)> {
    let tried = match store.engine_choice() {
        EngineChoice::Auto => vec![Engine::Overlay, Engine::Fuse, Engine::Classic],
        EngineChoice::Only(engine) => vec![engine],
    };
    let refusal = |engine| match store.probe(engine) {
        Err(StoreError::EngineUnavailable { reason, .. }) => Some((engine, reason)),
        _ => None,
    };
    tried.into_iter().filter_map(refusal).collect()
}

fn filesystem_name(path: &Path) -> &'static str {
    match rustix::fs::statfs(path).map(|found| found.f_type as u32) {
        Ok(0xef53) => "ext4",
        Ok(0x5846_5342) => "XFS",
        Ok(0x9123_683e) => "Btrfs",
        Ok(0x0102_1994) => "tmpfs",
        Ok(0x794c_7630) => "OverlayFS",
        Ok(0x2fc1_2fc1) => "ZFS",
        Ok(0x6969) => "NFS",
        _ => "the store's filesystem",
    }
}
