//! A stack of snapshots as a build makes it, and the images that it gives.

use std::path::Path;
use std::process::Command;

use overply_image::{Compression, Export, ImageConfig, Platform};
use overply_store::{Durability, Snapshot, Store, StoreImage};
use overply_testkit::{Listing, Unpacked, stdout_of};
use overply_tree::{Change, Effect, Tree, diff};

pub struct History {
    pub store: Store,
    pub top: Snapshot,
    pub layers: Vec<Vec<Change>>,
    /// The tree under each layer.
    pub below: Vec<Tree>,
}

impl History {
    pub fn new(store: Store) -> Self {
        Self { store, top: Snapshot::default(), layers: Vec::new(), below: Vec::new() }
    }

    /// Goes on as another process would.
    pub fn move_to(&mut self, store: Store) {
        self.store.flush().unwrap();
        self.top = store.snapshots().open(self.top.id()).unwrap();
        self.store = store;
    }

    pub fn push(&mut self, snapshot: Snapshot) {
        self.layers.push(diff(self.top.tree(), snapshot.tree()).unwrap());
        self.below.push(self.top.tree().clone());
        self.top = snapshot;
    }

    pub fn step(&mut self, change: impl FnOnce(&Path)) -> Vec<Effect> {
        let writable = self.store.writables().create(&self.top).unwrap();
        let mounted = writable.mount(Durability::Volatile).unwrap();
        change(mounted.root());
        let (snapshot, effects) = writable.seal(mounted).unwrap();
        self.push(snapshot);
        effects
    }

    pub fn shell(&mut self, script: &str) -> Vec<Effect> {
        self.step(|root| drop(stdout_of(Command::new("sh").args(["-euc", script]).current_dir(root))))
    }

    pub fn in_next_mount<T>(&self, look: impl FnOnce(&Path) -> T) -> T {
        let writable = self.store.writables().create(&self.top).unwrap();
        let mounted = writable.mount(Durability::Volatile).unwrap();
        look(mounted.root())
    }

    pub fn image(&self, layers: &[Vec<Change>]) -> StoreImage {
        let build = |changes: &Vec<Change>| {
            self.store
                .layers()
                .build(changes, &self.top, &*self.store.snapshots().content().unwrap(), None, None)
                .unwrap()
        };
        let layers: Vec<_> = layers.iter().map(build).collect();
        let mut config = ImageConfig::new(&Platform::host());
        config.rootfs.diff_ids = layers.iter().map(|layer| layer.diff_id).collect();
        let (config_bytes, snapshot) = (config.to_bytes(), self.top.id());
        StoreImage {
            config,
            config_bytes,
            manifest_bytes: None,
            media_types: Default::default(),
            layers,
            snapshot,
        }
    }

    /// What umoci makes of `layers`.
    pub fn unpack(&self, layers: &[Vec<Change>]) -> Unpacked {
        let image = self.store.images().encode(&self.image(layers), Compression::Uncompressed).unwrap();
        let layout = tempfile::tempdir().unwrap();
        overply_image::write_layout(layout.path(), &[Export::new(Vec::new(), vec![image])]).unwrap();
        Unpacked::new(layout.path())
    }

    /// The tree, on which the next mount and the exported image must agree.
    #[track_caller]
    pub fn listing(&self) -> Listing {
        let unpacked = self.unpack(&self.layers).listing();
        self.in_next_mount(Listing::of).assert_same(&unpacked);
        unpacked
    }
}
