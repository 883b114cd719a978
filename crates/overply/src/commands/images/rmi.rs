//! `overply rmi`.

use std::process::ExitCode;

use overply_containers::Containers;
use overply_image::{Digest, Reference};
use overply_store::{ListedImage, Store, StoreImage};
use serde::Serialize;

use super::lookup;
use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Remove names, and the images that are left without one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply rmi app:old")]
pub struct Rmi {
    /// Names or IDs
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,

    /// Remove all names of an ID, untag an image that a container uses, and pass over unknown images
    #[arg(short, long)]
    force: bool,

    /// Accepted for Docker's sake: images have no parents here
    #[arg(long = "no-prune")]
    _no_prune: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Removed {
    untagged: Vec<String>,
    deleted: Vec<Digest>,
}

impl Rmi {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let store = app.store()?;
        let (mut code, mut all) = (ExitCode::SUCCESS, Removed::default());
        for text in &self.images {
            match self.remove(store, text) {
                Err(failure) => code = failure.report(),
                Ok(removed) if self.json => {
                    all.untagged.extend(removed.untagged);
                    all.deleted.extend(removed.deleted);
                }
                Ok(Removed { untagged, deleted }) => {
                    untagged.iter().try_for_each(|name| output::line(format_args!("Untagged: {name}")))?;
                    deleted.iter().try_for_each(|id| output::line(format_args!("Deleted: {id}")))?;
                }
            }
        }
        if self.json {
            output::json(&all)?;
        }
        Ok(code)
    }

    fn remove(&self, store: &Store, text: &str) -> Result<Removed, Failure> {
        let _naming = store.images().lock_names()?;
        if self.force && store.images().find(text)?.is_empty() {
            return Ok(Removed::default());
        }
        let ids: Vec<Digest> = lookup::find_all(store, text)?.iter().map(StoreImage::id).collect();
        let named = lookup::as_stored_name(store, text)?;
        let (mut untag, mut delete) = (Vec::new(), Vec::new());
        for image in store.images().list()?.into_iter().filter(|image| ids.contains(&image.record.id)) {
            let (id, names) = (image.record.id, self.names_to_remove(&image, named.as_ref(), text)?);
            if names.len() == image.names.len() {
                match Containers::new(store).using_image(id)?.first() {
                    None => delete.push(id),
                    Some(_) if self.force && !names.is_empty() => {}
                    Some(user) => {
                        let message = format!("cannot remove {text}: the container {} uses it", user.name);
                        let hint = format!("remove that first, with `overply rm {}`", user.name);
                        return Err(Failure::new(message).hint(hint));
                    }
                }
            }
            untag.extend(names.into_iter().map(|name| (name, id)));
        }
        untag.iter().try_for_each(|(name, id)| store.images().untag(name, *id))?;
        delete.iter().try_for_each(|id| store.images().remove(*id))?;
        untag.sort_by_key(|(name, _)| (name.digest().is_some(), name.clone()));
        let mut untagged: Vec<_> = untag.iter().map(|(name, _)| name.familiar()).collect();
        untagged.dedup();
        Ok(Removed { untagged, deleted: delete })
    }

    fn names_to_remove(
        &self,
        image: &ListedImage,
        named: Option<&Reference>,
        text: &str,
    ) -> Result<Vec<Reference>, Failure> {
        let tags: Vec<&Reference> = image.names.iter().filter(|name| name.tag().is_some()).collect();
        let Some(named) = named else {
            if tags.len() > 1 && !self.force {
                let tags: Vec<_> = tags.iter().map(|name| name.familiar()).collect();
                let message = format!("cannot remove {text}: it has several names: {}", tags.join(", "));
                return Err(Failure::new(message).hint("remove them one by one, or all with --force"));
            }
            return Ok(image.names.clone());
        };
        let named = named.digest().map_or_else(|| named.clone(), |digest| named.with_digest(digest));
        // Digests go with the last tag of their repository, and all of them with the last tag of all.
        let others: Vec<_> = tags.into_iter().filter(|tag| **tag != named).collect();
        let is_orphaned = |name: &Reference| {
            named.tag().is_some()
                && name.tag().is_none()
                && (others.is_empty()
                    || (name.name() == named.name() && others.iter().all(|tag| tag.name() != name.name())))
        };
        Ok(image.names.iter().filter(|name| **name == named || is_orphaned(name)).cloned().collect())
    }
}
