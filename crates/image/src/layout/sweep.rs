//! Deleting the blobs of a layout directory that nothing names.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::Path;

use serde_json::Value;

use super::files::Files;
use super::format::{BLOBS, INDEX_FILE, blob_name};
use crate::error::AtPath;
use crate::{Digest, Error, Result, json, limits};

/// While one is held, no blob of the layout is swept. Writers hold one until they have named their blobs.
pub struct BlobLock {
    _file: File,
}

impl BlobLock {
    pub fn share(directory: &Path) -> Result<Self> {
        let file = File::open(directory.join(BLOBS)).at(directory)?;
        file.lock_shared().at(directory)?;
        Ok(Self { _file: file })
    }
}

/// Does nothing while the layout is in use, or if its blobs are behind a link, which other layouts may share.
pub fn sweep_layout(directory: &Path) -> Result<()> {
    let blobs = directory.join(BLOBS);
    if blobs.canonicalize().at(&blobs)? != directory.canonicalize().at(directory)?.join(BLOBS) {
        return Ok(());
    }
    let lock = File::open(&blobs).at(&blobs)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(()),
        other => other.map_err(std::io::Error::from).at(&blobs)?,
    }
    let named = named_blobs(&Files::Directory(directory.to_owned())).at(directory)?;
    for entry in fs::read_dir(&blobs).at(&blobs)? {
        let entry = entry.at(&blobs)?;
        let digest = format!("sha256:{}", entry.file_name().display()).parse::<Digest>();
        let is_unnamed =
            digest.is_ok_and(|digest| entry.file_name() == *digest.hex() && !named.contains(&digest));
        if is_unnamed && entry.file_type().at(&blobs)?.is_file() {
            fs::remove_file(entry.path()).at(&entry.path())?;
        }
    }
    Ok(())
}

/// Documents are read as plain JSON, so that the artifacts of other tools keep their blobs too.
fn named_blobs(files: &Files) -> Result<HashSet<Digest>> {
    let (mut named, mut opened) = (HashSet::new(), HashSet::new());
    let mut pending = vec![INDEX_FILE.to_owned()];
    while let Some(name) = pending.pop() {
        let bytes = files.read(&name, "manifest", limits::MANIFEST_BYTES)?;
        let document: Value = json::parse("manifest", &bytes, limits::MANIFEST_BYTES)?;
        collect_digests(&document, &mut named);
        for child in document["manifests"].as_array().into_iter().flatten().chain(document.get("subject")) {
            let unknown =
                || Error::Invalid { what: "index", reason: "an entry has no SHA-256 digest".into() };
            let child = blob_name(digest_in(child).ok_or_else(unknown)?);
            // An index may list platforms that were never pulled.
            if files.contains(&child) && opened.insert(child.clone()) {
                pending.push(child);
            }
        }
    }
    Ok(named)
}

fn collect_digests(value: &Value, digests: &mut HashSet<Digest>) {
    digests.extend(digest_in(value));
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    members.chain(value.as_array().into_iter().flatten()).for_each(|inner| collect_digests(inner, digests));
}

fn digest_in(descriptor: &Value) -> Option<Digest> {
    descriptor["digest"].as_str()?.parse().ok()
}
