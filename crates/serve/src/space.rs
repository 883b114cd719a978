//! `buildx du` and `buildx prune`. The store's cache is one record, because its parts share their bytes.

use overply_store::{Retention, Store};
use tonic::Status;

use crate::failure::{failed, refused};
use crate::wire::control::{PruneRequest, Usage, UsageRequest};
use crate::wire::now;

pub fn usage(store: &Store, request: &UsageRequest) -> Result<Vec<Usage>, Status> {
    refuse_filters(&request.filters, request.age_limit)?;
    let usage = store.fork().and_then(|store| store.collector().usage()).map_err(failed)?;
    let kept = record("images", "images and containers, which `overply prune` removes", usage.kept);
    let records = [cache(usage.cache + usage.garbage), kept.map(|kept| Usage { in_use: true, ..kept })];
    Ok(records.into_iter().flatten().collect())
}

pub fn prune(store: &Store, request: &PruneRequest) -> Result<Option<Usage>, Status> {
    refuse_filters(&request.filters, request.keep_duration)?;
    let store = store.fork().map_err(failed)?;
    let usage = store.collector().usage().map_err(failed)?;
    let disk = rustix::fs::statvfs(store.root()).map_err(failed)?;
    let retention =
        retention(request, usage.cache + usage.garbage, disk.f_bavail.saturating_mul(disk.f_frsize));
    let collected = store.collector().collect(retention).map_err(failed)?;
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

fn refuse_filters(filters: &[String], age: i64) -> Result<(), Status> {
    match filters
        .iter()
        .map(String::as_str)
        .find(|filter| !filter.is_empty())
        .or((age != 0).then_some("until"))
    {
        Some(filter) => {
            Err(refused(format!("the filter {filter:?} is not supported; the cache is pruned by size")))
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
