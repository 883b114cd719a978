//! The fix for each cause.

use super::file::{Attributes, Cause, StoredFile};

/// `dead` share their cause, their layer and the layer to blame; `all` is what `Death::copy` points into.
pub(super) fn fix(cause: Cause, dead: &[&StoredFile], all: &[StoredFile]) -> &'static str {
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
        Cause::Deleted => {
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
