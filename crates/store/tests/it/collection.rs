//! What a collection keeps, beside other users of the store.

use std::fs;
use std::time::Duration;

use overply_store::{Engine, Held, Record, Retention, SnapshotId, Store};
use overply_testkit::Listing;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::home::Home;

#[derive(Serialize, Deserialize)]
struct Step(SnapshotId);

impl Record for Step {
    const KIND: &'static str = "step";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        vec![Held::Snapshot(self.0)]
    }
}

/// Caches a megabyte on top of a small parent, and lets go of both.
fn cache(store: &Store, key: &str) {
    let mut history = History::new(store.clone());
    history.shell("echo parent > parent");
    let parent = history.top.id().unwrap();
    history.shell("yes | head -c 1000000 > file");
    let top = history.top.id().unwrap();
    store.records().put(key, &Step(top)).unwrap();
    store.release(&[parent, top].map(Held::Snapshot)).unwrap();
    // Use is recorded in milliseconds.
    std::thread::sleep(Duration::from_millis(2));
}

fn keys(store: &Store) -> Vec<String> {
    store.records().list::<Step>().unwrap().into_iter().map(|(key, _)| key).collect()
}

#[test]
fn the_least_recently_used_records_go_first() {
    Home::with_pool(|home| {
        let store = home.open(Engine::Overlay);
        ["old but used", "old", "new"].into_iter().for_each(|key| cache(&store, key));
        store.records().get::<Step>("old but used").unwrap();
        assert_eq!(store.collector().limit_cache(4_000_000).unwrap().records, 0);
        let collected = store.collector().limit_cache(2_500_000).unwrap();
        assert_eq!((collected.records, collected.objects), (1, 2));
        assert_eq!(keys(&store), ["old but used", "new"]);
        assert_eq!(store.checker().check().unwrap().problems, []);
    });
}

#[test]
fn what_another_process_uses_outlives_its_record() {
    Home::with_pool(|home| {
        let other = home.open(Engine::Overlay);
        cache(&other, "step");
        let mut builder = History::new(home.open(Engine::Overlay));
        let Step(found) = builder.store.records().get("step").unwrap().unwrap();
        builder.top = builder.store.snapshots().open(Some(found)).unwrap();
        builder.shell("echo unpublished > new");

        let collected = other.collector().collect(Retention::Nothing).unwrap();
        assert_eq!((collected.records, collected.objects), (1, 0));
        assert_eq!(builder.in_next_mount(Listing::of).nodes.len(), 3);

        drop(builder);
        other.collector().collect(Retention::Nothing).unwrap();
        assert_eq!(fs::read_dir(home.path("store/data/snapshots")).unwrap().count(), 0);
    });
}

#[test]
fn an_object_stays_until_its_last_lease_ends() {
    Home::without_pool(|home| {
        let store = home.open(Engine::Overlay);
        let (first, second) = (store.fork().unwrap(), store.fork().unwrap());
        let digest = first.blobs().add(b"leased").unwrap();
        first.flush().unwrap();
        assert!(second.blobs().has(digest).unwrap());
        let collect = || store.collector().collect(Retention::Nothing).unwrap().objects;

        let clone = second.clone();
        drop((first, second));
        assert_eq!(collect(), 0);
        drop(clone);
        assert_eq!(collect(), 1);
        assert_eq!(fs::read_dir(home.path("store/tmp")).unwrap().count(), 0);
    });
}

#[test]
fn a_failed_publish_ends_only_the_work_that_met_it() {
    Home::without_pool(|home| {
        let store = home.open(Engine::Overlay);
        let failed = store.fork().unwrap();
        failed.blobs().add(b"lost").unwrap();
        fs::remove_dir_all(failed.scratch().unwrap()).unwrap();
        failed.flush().unwrap_err();
        assert!(failed.flush().unwrap_err().to_string().contains("could not save its work"));

        cache(&store.fork().unwrap(), "later");
        assert_eq!(keys(&store), ["later"]);
    });
}
