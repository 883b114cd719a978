//! The fix for each cause.

use overply_packages::cache_holding;

use super::file::{Attributes, Cause, StoredFile};
use crate::paths::absolute;

/// The files of one finding. They share their layer, and the cache that holds them, if any.
pub(super) struct Blame<'a> {
    pub cause: Cause,
    pub by: u32,
    pub dead: &'a [&'a StoredFile],
    /// What `Death::copy` points into.
    pub all: &'a [StoredFile],
    /// Of the layer that holds them.
    pub instruction: &'a str,
    pub base_layers: u32,
}

impl Blame<'_> {
    /// Whether no change to the layers above the base image would save the bytes.
    pub fn is_in_base(&self) -> bool {
        let is_gone = matches!(self.cause, Cause::Deleted | Cause::Overwritten);
        self.by < self.base_layers || (self.dead[0].layer < self.base_layers && is_gone)
    }
}

pub(super) fn fix(blame: &Blame<'_>) -> String {
    let own = in_cache(blame).unwrap_or_else(|| in_own_layer(blame).to_owned());
    let advice = match blame.dead[0].layer < blame.base_layers {
        false => return own,
        true if blame.is_in_base() => "so only a smaller or newer one saves these bytes",
        true => "so leave its files as they are, or add symlinks to them",
    };
    format!("The layer seems to be the base image's, {advice}. If it is yours: {own}")
}

fn in_cache(blame: &Blame<'_>) -> Option<String> {
    let (manager, cache, directory) = cache_holding(blame.dead[0].path.as_bytes())?;
    let (name, directory) = (manager.name, absolute(directory));
    let is_copied = ["COPY", "ADD"].iter().any(|keyword| blame.instruction.starts_with(keyword));
    let how = match blame.cause {
        Cause::Cache | Cause::Deleted | Cause::Overwritten if !is_copied => format!(
            "In the RUN that fills it, {}; or keep it out of the layer with RUN --mount=type=cache,target={directory} \
 on every RUN that uses it",
            cache.remedy
        ),
        Cause::Cache | Cause::Deleted | Cause::Overwritten => {
            format!("Leave {directory} out of what this step adds")
        }
        _ => return None,
    };
    Some(format!("This is the cache of {name}, which a later step can only hide. {how}."))
}

fn in_own_layer(&Blame { cause, dead, all, .. }: &Blame<'_>) -> &'static str {
    let mostly = |test: &dyn Fn(&StoredFile, &StoredFile) -> bool| {
        let with_copy = |file: &StoredFile| Some(test(file, &all[file.death?.copy? as usize]));
        let bytes = |wanted| {
            dead.iter().filter(|file| with_copy(file) == Some(wanted)).map(|file| file.size).sum::<u64>()
        };
        bytes(true) > bytes(false)
    };
    let differ_in = |field: fn(&Attributes) -> (u32, u32)| {
        mostly(&|file, copy| field(&file.attributes) != field(&copy.attributes))
    };
    match cause {
        Cause::Moved => {
            "COPY the files straight to their final place, or move them in the RUN that creates them."
        }
        Cause::MetadataOnly if differ_in(|attributes| attributes.owner) => {
            "Set the owner with COPY --chown, or run chown in the RUN that creates the files."
        }
        Cause::MetadataOnly if differ_in(|attributes| (attributes.mode, 0)) => {
            "Set the mode with COPY --chmod, or run chmod in the RUN that creates the files."
        }
        Cause::MetadataOnly => {
            "Only times or extended attributes changed. Change them in the step that creates the files, \
             and add the files only once."
        }
        Cause::Overwritten => {
            "Write the final content once: join the two steps, or leave the first version out."
        }
        Cause::Deleted | Cause::Cache => {
            "Delete the files in the RUN that creates them, or keep them out of the layer with .dockerignore, \
             RUN --mount or a separate build stage."
        }
        Cause::Duplicated if mostly(&|file, copy| file.path == copy.path) => {
            "The same files are added twice. Drop one of the two steps, or narrow what it copies."
        }
        Cause::Duplicated if mostly(&|file, copy| file.layer == copy.layer) => {
            "Keep one copy, and make the others hard links or symlinks in the same step."
        }
        Cause::Duplicated => {
            "COPY the files straight to where they are needed, or make a symlink in place of the copy."
        }
    }
}
