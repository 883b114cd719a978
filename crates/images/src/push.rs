//! Images that go to a registry.

use overply_image::{Compression, Descriptor, Export, Platform, Reference};
use overply_registry::Client;
use overply_store::{ImageRecord, Layer, StoreImage};

use crate::names::parse_repository;
use crate::{Error, Images, Result};

impl Images<'_> {
    /// Pushes the stored tag that `text` is, or with `all_tags` each tag of that repository, one for each
    /// item that is taken. The images are then known by their digest too.
    pub fn push(
        &self,
        client: &Client,
        text: &str,
        all_tags: bool,
        platform: Option<&Platform>,
        compression: Compression,
    ) -> Result<impl Iterator<Item = Result<(Reference, Descriptor)>>> {
        if Reference::parse(text)?.digest().is_some() {
            return Err(Error::PushOfDigest(text.into()));
        }
        let names = if all_tags {
            self.tags_of(&parse_repository(text)?)?
        } else {
            Vec::from_iter(self.identify(text)?.0)
        };
        if names.is_empty() {
            return Err(Error::NothingToPush(text.into()));
        }
        self.note_origins(client)?;
        Ok(names.into_iter().map(move |name| {
            let images = self.find_some(&name.familiar(), platform)?;
            let pushed = client.push_all(&name, &self.export(&images, &[], compression)?)?;
            self.add(&images, &[name.with_digest(pushed.digest)])?;
            Ok((name, pushed))
        }))
    }

    /// Pushes `export`, which was made of `images`, under each of its names: see [`Images::supersede`].
    pub fn push_export(&self, client: &Client, export: &Export, images: &[StoreImage]) -> Result<()> {
        self.note_origins(client)?;
        for name in &export.names {
            client.push_all(name, export)?;
            self.supersede(images, std::slice::from_ref(name))?;
        }
        Ok(())
    }

    /// Logs in to the repositories of `names` and mounts `layers` there, on a thread that nothing waits for.
    pub fn prepare_push<'l>(
        &self,
        client: &Client,
        names: Vec<Reference>,
        layers: impl Iterator<Item = &'l Layer>,
    ) -> Result<()> {
        self.note_origins(client)?;
        let (client, blobs) = (client.clone(), Vec::from_iter(layers.filter_map(Layer::blob).cloned()));
        let prepare = move || {
            if let Err(error) = names.iter().try_for_each(|name| client.mount_blobs(name, &blobs)) {
                tracing::debug!(%error, "the push will try again");
            }
        };
        if let Err(error) = std::thread::Builder::new().name("mount".into()).spawn(prepare) {
            tracing::debug!(%error, "the push is not prepared");
        }
        Ok(())
    }

    /// Tells the client which repositories images came from or went to, so that it can mount their blobs.
    fn note_origins(&self, client: &Client) -> Result<()> {
        let names = self.names()?;
        for (_, ImageRecord { id, layers, .. }) in self.store.records().list()? {
            let blobs = Vec::from_iter(layers.iter().filter_map(Layer::blob).cloned());
            let pinned = names.get(&id).into_iter().flatten().filter(|name| name.digest().is_some());
            pinned.for_each(|name| client.note_origin(name, &blobs));
        }
        Ok(())
    }
}
