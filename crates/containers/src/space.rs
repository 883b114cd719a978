//! What takes the store's disk space, and giving it back.

use std::collections::{BTreeMap, HashSet};

use overply_image::Digest;
use overply_images::Images;
use overply_store::{Held, ImageRecord, Retention};

use crate::{Container, Containers, Result, State};

#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub count: usize,
    pub in_use: usize,
    pub bytes: u64,
}

pub struct Space {
    pub images: Share,
    pub containers: Share,
    pub volumes: Share,
    /// Finished steps, and the unpacked layers of images that were not built here.
    pub cache_bytes: u64,
}

/// What goes beside stopped containers, unused images without a name, and the cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pruning {
    pub named_images: bool,
    pub anonymous_volumes: bool,
    /// Everything of the other kinds stays.
    pub only: Option<Prunable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prunable {
    Containers,
    Images,
    Cache,
}

pub struct Pruned {
    pub containers: Vec<Container>,
    pub images: Vec<Digest>,
    pub volumes: Vec<String>,
    pub bytes: u64,
}

impl Containers<'_> {
    pub fn space(&self) -> Result<Space> {
        let (containers, volumes, usage) = (self.list()?, self.volumes()?, self.store.collector().usage()?);
        let images = self.store.records().list::<ImageRecord>()?;
        let used_images: HashSet<Digest> = containers.iter().map(|container| container.image_id).collect();
        let is_used = |name: &str| containers.iter().any(|container| container.uses_volume(name));
        Ok(Space {
            images: Share {
                count: images.len(),
                in_use: images.iter().filter(|(_, image)| used_images.contains(&image.id)).count(),
                bytes: usage.kept,
            },
            containers: Share {
                count: containers.len(),
                in_use: containers.iter().filter(|container| container.state == State::Running).count(),
                bytes: containers.iter().map(|container| self.layer_size(container)).sum(),
            },
            volumes: Share {
                count: volumes.len(),
                in_use: volumes.iter().filter(|volume| is_used(&volume.name)).count(),
                bytes: volumes.iter().map(|volume| self.volume_size(&volume.name)).sum(),
            },
            cache_bytes: usage.cache + usage.garbage,
        })
    }

    /// Named volumes always stay, and so does whatever another process is using.
    pub fn prune(&self, pruning: Pruning) -> Result<Pruned> {
        let takes = |kind| pruning.only.is_none_or(|only| only == kind);
        let (mut containers, mut images, mut bytes) = (Vec::new(), Vec::new(), 0);
        if takes(Prunable::Containers) {
            let stopped = self.list()?.into_iter().filter(|container| container.state != State::Running);
            bytes = stopped.map(|container| self.layer_size(&container)).sum();
            containers = self.remove_stopped()?;
        }
        let mut volumes = Vec::new();
        if pruning.anonymous_volumes {
            let anonymous = self.volumes()?.into_iter().filter(|volume| volume.anonymous);
            let sizes: BTreeMap<String, u64> =
                anonymous.map(|volume| (volume.name.clone(), self.volume_size(&volume.name))).collect();
            volumes = self.remove_unused_volumes(sizes.keys().cloned().collect(), None)?;
            bytes += volumes.iter().filter_map(|name| sizes.get(name)).sum::<u64>();
        }
        self.finish_volume_removals()?;
        if takes(Prunable::Images) {
            images = Images::new(self.store).prune(pruning.named_images, &self.image_users()?)?;
        }
        let retention = if takes(Prunable::Cache) { Retention::Nothing } else { Retention::Everything };
        bytes += self.store.collector().collect(retention)?.bytes;
        self.store.collector().trim()?;
        Ok(Pruned { containers, images, volumes, bytes })
    }

    /// A container that is removed meanwhile counts as nothing.
    fn layer_size(&self, container: &Container) -> u64 {
        let differences = self.diff(container).unwrap_or_default();
        // Looking at the layer must not keep it, or its image's files, from being deleted.
        let parent = self.store.writables().open(container.layer).ok().and_then(|layer| layer.parent().id());
        let seen: Vec<Held> = parent.into_iter().chain([container.layer]).map(Held::Snapshot).collect();
        if let Err(error) = self.store.release(&seen) {
            tracing::warn!(%error, "a layer stays leased");
        }
        differences.iter().map(|difference| difference.disk_bytes).sum()
    }
}
