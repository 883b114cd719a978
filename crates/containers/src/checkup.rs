//! What this host offers a store, found by trying.

use std::path::Path;

use overply_pool::{Pool, Unavailable};
use overply_store::{Engine, Filesystem, Store, StoreError};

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
    /// Why this process may not mount, if it may not.
    pub mount_refusal: Option<String>,
}

impl Checkup {
    pub fn of(store: &Store) -> Result<Self> {
        let has_pool = store.snapshots().filesystem()? == Filesystem::Pool;
        let (engine, passed_over) = match store.engines().decide() {
            Ok(decision) => (Some(decision.engine), decision.passed_over),
            Err(StoreError::EngineUnavailable { .. }) => (None, refusals(store)?),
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
        Ok(Self {
            engine,
            passed_over,
            host_filesystem,
            has_reflink,
            has_pool,
            pool_obstacle,
            mount_refusal: store.isolation().refusal().map(str::to_owned),
        })
    }
}

fn refusals(store: &Store) -> Result<Vec<(Engine, String)>> {
    let engines = store.engines();
    let refusal = |&engine| engines.obstacle(engine).map(|reason| Some((engine, reason?))).transpose();
    Ok(engines.choice().candidates().iter().filter_map(refusal).collect::<overply_store::Result<_>>()?)
}

fn filesystem_name(path: &Path) -> &'static str {
    match rustix::fs::statfs(path).map(|found| found.f_type as u32) {
        Ok(0xef53) => "ext4",
        Ok(0x5846_5342) => "XFS",
        Ok(0x9123_683e) => "Btrfs",
        Ok(0x0102_1994) => "tmpfs",
        Ok(0x794c_7630) => "OverlayFS",
        Ok(0x2fc1_2fc1) => "ZFS",
        _ => "the store's filesystem",
    }
}
