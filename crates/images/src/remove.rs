//! Giving names and taking them away, and removing the images that are left without one.

use std::collections::{HashMap, HashSet};

use overply_image::{Digest, Reference};
use overply_store::{Edits, ImageRecord};
use serde::Serialize;

use crate::images::point;
use crate::lookup::no_such_image;
use crate::names::{Tag, parse_tag, tag_key};
use crate::{Error, Images, Result};

/// The images that containers were made from, each with the name of one such container.
pub type Users = HashMap<Digest, String>;

#[derive(Default, Serialize)]
pub struct Removed {
    pub untagged: Vec<String>,
    pub deleted: Vec<Digest>,
}

/// A removal that has been decided on so far, and not yet published.
#[derive(Default)]
struct Removal {
    /// What each image has left.
    names: HashMap<Digest, Vec<Reference>>,
    /// The names that have lost an image.
    touched: HashSet<Reference>,
    deleted: HashSet<Digest>,
}

impl Removal {
    fn names_of(&self, id: Digest) -> &[Reference] {
        self.names.get(&id).map_or(&[], Vec::as_slice)
    }

    fn untag(&mut self, id: Digest, lost: &[Reference]) {
        self.names.entry(id).or_default().retain(|name| lost.binary_search(name).is_err());
        self.touched.extend(lost.iter().cloned());
    }
}

impl Images<'_> {
    /// Gives the images of a name or an ID another name.
    pub fn tag(&self, source: &str, target: &str) -> Result<()> {
        let target = parse_tag(target)?;
        let naming = self.lock_names()?;
        self.publish(self.edits_to_add(&self.find_some(source, None)?, &[target])?, &naming)
    }

    /// Takes away each name, or all names of each ID, and deletes the images that are left without one.
    /// Gives an outcome for each of `texts`. With `force`, an ID may have several names, an image that
    /// a container uses loses its names and stays, and an unknown image is no error.
    pub fn remove(&self, texts: &[String], force: bool, users: &Users) -> Result<Vec<Result<Removed>>> {
        let naming = self.lock_names()?;
        let mut removal = Removal { names: self.names()?, ..Removal::default() };
        let outcomes = texts.iter().map(|text| self.decide(text, force, users, &mut removal)).collect();
        let mut edits = self.edits_to_untag(&removal)?;
        let held = self.store.images().remove(&Vec::from_iter(removal.deleted), &mut edits)?;
        self.publish(edits, &naming)?;
        drop(naming);
        self.store.images().free(held)?;
        Ok(outcomes)
    }

    /// Removes the unused images without a tag, or with `named` all unused ones, and gives their IDs.
    /// Their files stay until the next collection.
    pub fn prune(&self, named: bool, users: &Users) -> Result<Vec<Digest>> {
        let naming = self.lock_names()?;
        let (mut removal, mut deleted) = (Removal { names: self.names()?, ..Removal::default() }, Vec::new());
        for (_, ImageRecord { id, .. }) in self.store.records().list()? {
            let names = removal.names_of(id).to_vec();
            // As in Docker, a digest is not a name.
            if !users.contains_key(&id) && (named || names.iter().all(|name| name.tag().is_none())) {
                removal.untag(id, &names);
                deleted.push(id);
            }
        }
        let mut edits = self.edits_to_untag(&removal)?;
        self.store.images().remove(&deleted, &mut edits)?;
        self.publish(edits, &naming)?;
        Ok(deleted)
    }

    /// Changes `removal` only if all of `text` can go.
    fn decide(&self, text: &str, force: bool, users: &Users, removal: &mut Removal) -> Result<Removed> {
        let (named, mut ids) = self.identify(text)?;
        let named = named.map(|name| Reference::parse(&tag_key(&name))).transpose()?;
        ids.retain(|id| match &named {
            Some(name) => removal.names_of(*id).binary_search(name).is_ok(),
            None => !removal.deleted.contains(id),
        });
        if ids.is_empty() && !force {
            return Err(no_such_image(text));
        }
        let (mut losses, mut deleted) = (Vec::new(), Vec::new());
        for id in ids {
            let names = removal.names_of(id);
            let tags = names.iter().filter(|name| name.tag().is_some());
            let lost = match &named {
                Some(name) => with_orphans(name, names),
                None if force || tags.clone().count() <= 1 => names.to_vec(),
                None => {
                    let tags = Vec::from_iter(tags.map(Reference::familiar)).join(", ");
                    return Err(Error::SeveralNames { name: text.into(), tags });
                }
            };
            match users.get(&id) {
                _ if lost.len() < names.len() => {}
                None => deleted.push(id),
                Some(_) if force && !lost.is_empty() => {}
                Some(user) => return Err(Error::InUse { name: text.into(), container: user.clone() }),
            }
            losses.push((id, lost));
        }
        losses.iter().for_each(|(id, lost)| removal.untag(*id, lost));
        removal.deleted.extend(&deleted);
        let mut lost: Vec<Reference> = losses.into_iter().flat_map(|(_, lost)| lost).collect();
        lost.sort_by_key(|name| (name.digest().is_some(), name.clone()));
        lost.dedup();
        Ok(Removed { untagged: lost.iter().map(Reference::familiar).collect(), deleted })
    }

    /// Other platforms' images keep a name that one image has lost.
    fn edits_to_untag(&self, removal: &Removal) -> Result<Edits> {
        let mut edits = Edits::default();
        for name in &removal.touched {
            let mut ids = self.ids_of(name)?;
            ids.retain(|id| removal.names_of(*id).binary_search(name).is_ok());
            if ids.is_empty() {
                edits.remove::<Tag>(&tag_key(name));
            } else {
                point(std::slice::from_ref(name), ids, &mut edits)?;
            }
        }
        Ok(edits)
    }
}

/// `named`, and those of an image's `names` that go with it: a digest goes with the last tag of its
/// repository, and all digests with the last tag of all.
fn with_orphans(named: &Reference, names: &[Reference]) -> Vec<Reference> {
    let mut others = names.iter().filter(|name| name.tag().is_some() && *name != named).peekable();
    let (is_last, repository) = (others.peek().is_none(), named.name());
    let is_last_of_repository = others.all(|tag| tag.name() != repository);
    let is_orphaned = |name: &Reference| {
        named.tag().is_some()
            && name.tag().is_none()
            && (is_last || is_last_of_repository && name.name() == repository)
    };
    names.iter().filter(|name| *name == named || is_orphaned(name)).cloned().collect()
}
