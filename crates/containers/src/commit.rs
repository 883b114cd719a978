//! Making an image of a container.

use overply_image::{ContainerConfig, Digest, Empty, History, Reference};
use overply_images::Images;
use overply_store::StoreImage;

use crate::{Container, Containers, Error, Result, Source, diff};

/// What the new image says about itself.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub name: Option<Reference>,
    pub author: String,
    pub message: String,
    /// Dockerfile instructions that edit the configuration.
    pub changes: Vec<String>,
    /// Whether a running container waits while its files are copied.
    pub pause: bool,
}

impl Containers<'_> {
    /// The container's image with one more layer, and with the container's settings as its defaults.
    /// The container stays as it is. Volumes are not part of the image. Gives the image's ID.
    pub fn commit(&self, container: &Container, commit: Commit) -> Result<Digest> {
        let StoreImage { mut config, mut layers, media_types, .. } =
            self.store.images().get(container.image_id)?.ok_or_else(|| Error::ImageRemoved {
                container: container.name.clone(),
                image: container.image.clone(),
            })?;
        adopt_settings(&mut config.config, container);
        commit.changes.iter().try_for_each(|change| crate::changes::apply(&mut config, change))?;
        let writable = self.store.writables().open(container.layer)?;
        let paused = commit.pause.then(|| self.pause(container)).transpose()?;
        let (tree, _) = diff::changes(container, &writable)?;
        let parent = writable.parent();
        let snapshot =
            self.store.snapshots().write(parent, &tree, &*self.store.snapshots().content()?, false)?.snapshot;
        drop(paused);
        let changes = overply_tree::diff(parent.tree(), snapshot.tree())?;
        // Tools pair history with layers, so an image that has none gets one entry for each.
        let unexplained = layers.len().saturating_sub(config.layer_history().count());
        config.history.extend(std::iter::repeat_n(History::default(), unexplained));
        if !changes.is_empty() {
            let layer = self.store.layers().build(
                &changes,
                &snapshot,
                &*self.store.snapshots().content()?,
                None,
                None,
            )?;
            config.rootfs.diff_ids.push(layer.diff_id);
            layers.push(layer);
        }
        config.created = Some(jiff::Timestamp::now().to_string());
        config.author.clone_from(&commit.author);
        config.history.push(History {
            created: config.created.clone(),
            created_by: container.argv().join(" "),
            author: commit.author,
            comment: commit.message,
            empty_layer: changes.is_empty(),
            ..History::default()
        });
        let image = StoreImage {
            config_bytes: config.to_bytes(),
            config,
            manifest_bytes: None,
            media_types,
            layers,
            snapshot: snapshot.id(),
        };
        Images::new(self.store).add(std::slice::from_ref(&image), commit.name.as_slice())?;
        Ok(image.id())
    }
}

fn adopt_settings(defaults: &mut ContainerConfig, container: &Container) {
    defaults.entrypoint.clone_from(&container.entrypoint);
    defaults.cmd.clone_from(&container.cmd);
    defaults.env.clone_from(&container.env);
    defaults.working_dir.clone_from(&container.working_dir);
    defaults.user.clone_from(&container.user);
    defaults.labels.extend(container.service.labels.clone());
    defaults.exposed_ports.extend(container.service.exposed.iter().map(|port| (port.clone(), Empty {})));
    defaults.healthcheck = container.service.health.clone().or(defaults.healthcheck.take());
    if let Some(signal) = &container.service.stop_signal {
        defaults.stop_signal.clone_from(signal);
    }
    let anonymous = container
        .mounts
        .iter()
        .filter(|mount| matches!(mount.source, Source::Volume { anonymous: true, .. }));
    defaults.volumes.extend(anonymous.map(|mount| (mount.target.clone(), Empty {})));
}
