//! The cache's limit, `buildx du` and `buildx prune`. The cache is one record, because its parts share their bytes.

use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};
use std::time::Duration;

use overply_store::{Retention, Store};
use tonic::Status;

use crate::failure::{failed, refused};
use crate::wire::control::{PruneRequest, Usage, UsageRequest};
use crate::wire::now;

/// Cuts the cache back on a thread of its own, so that no client waits for that.
#[derive(Clone)]
pub struct Keeper(SyncSender<()>);

impl Keeper {
    /// Its first round removes what a killed server has left.
    pub fn start(store: Store, limit: u64) -> std::io::Result<Self> {
        let (wake, woken) = sync_channel(1);
        std::thread::Builder::new().name("keeper".into()).spawn(move || {
            for () in std::iter::once(()).chain(woken) {
                let limit_cache = |store: Store| store.collector().limit_cache(limit).and(store.close());
                if let Err(error) = store.fork().and_then(limit_cache) {
                    tracing::warn!(%error, "cannot keep the cache within its limit");
                }
                overply_sys::memory::release_freed();
            }
        })?;
        Ok(Self(wake))
    }

    pub fn wake(&self) {
        if let Err(TrySendError::Disconnected(())) = self.0.try_send(()) {
            tracing::warn!("the cache is no longer kept within its limit");
        }
    }
}

pub fn usage(store: &Store, request: &UsageRequest) -> Result<Vec<Usage>, Status> {
    refuse_filters(&request.filters)?;
    if request.age_limit != 0 {
        return Err(refused("the filter \"until\" is not supported here; the cache is one record"));
    }
    let usage = store.fork().and_then(|store| store.collector().usage()).map_err(failed)?;
    let kept = record("images", "images and containers, which `overply prune` removes", usage.kept);
    let records = [cache(usage.cache + usage.garbage), kept.map(|kept| Usage { in_use: true, ..kept })];
    Ok(records.into_iter().flatten().collect())
}

pub fn prune(store: &Store, request: &PruneRequest) -> Result<Option<Usage>, Status> {
    refuse_filters(&request.filters)?;
    let store = store.fork().map_err(failed)?;
    let usage = store.collector().usage().map_err(failed)?;
    let disk = rustix::fs::statvfs(store.root()).map_err(failed)?;
    let retention =
        retention(request, usage.cache + usage.garbage, disk.f_bavail.saturating_mul(disk.f_frsize));
    let age = Duration::from_nanos(request.keep_duration.try_into().unwrap_or_default());
    let collected = store.collector().collect_unused_for(retention, age).map_err(failed)?;
    store.collector().trim().and_then(|()| store.close()).map_err(failed)?;
    Ok(cache(collected.bytes))
}

/// As in BuildKit: the tighter of the two limits counts, but never less than the reserve stays.
fn retention(request: &PruneRequest, used: u64, free: u64) -> Retention {
    let given = |bytes: i64| u64::try_from(bytes).ok().filter(|&bytes| bytes > 0);
    let for_free_space =
        given(request.min_free_bytes).map(|wanted| used.saturating_sub(wanted.saturating_sub(free)));
    let limit = [given(request.max_used_bytes), for_free_space].into_iter().flatten().min();
    limit.max(given(request.reserved_bytes)).map_or(Retention::Nothing, Retention::Bytes)
}

fn refuse_filters(filters: &[String]) -> Result<(), Status> {
    match filters.iter().find(|filter| !filter.is_empty()) {
        Some(filter) => {
            Err(refused(format!("the filter {filter:?} is not supported; prune by size or by age")))
        }
        None => Ok(()),
    }
}

fn cache(bytes: u64) -> Option<Usage> {
    record("cache", "the build cache", bytes)
}

fn record(id: &str, description: &str, bytes: u64) -> Option<Usage> {
    (bytes > 0).then(|| Usage {
        id: id.into(),
        in_use: false,
        bytes: bytes.cast_signed(),
        created: now(),
        description: description.into(),
        kind: "regular".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tighter_limit_counts_down_to_the_reserve() {
        for (reserved_bytes, max_used_bytes, min_free_bytes, expected) in [
            (0, 0, 0, Retention::Nothing),
            (30, 0, 0, Retention::Bytes(30)),
            (0, 70, 50, Retention::Bytes(60)),
            (0, 70, 5, Retention::Bytes(70)),
            (65, 70, 50, Retention::Bytes(65)),
        ] {
            let request =
                PruneRequest { reserved_bytes, max_used_bytes, min_free_bytes, ..Default::default() };
            assert_eq!(retention(&request, 100, 10), expected);
        }
    }
}
