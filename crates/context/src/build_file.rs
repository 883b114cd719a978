//! Opening a Dockerfile or an ignore file, which errors quote and which a stranger's context may supply.

use std::fs::File;
use std::io;
use std::path::{self, Path};

/// Refuses a symlink inside `context` that leads out of it. A path elsewhere is the user's own choice.
pub fn open_build_file(context: &Path, path: &Path) -> io::Result<File> {
    let leads_outside = || {
        let context = context.canonicalize().ok()?;
        let directory = path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        Some(directory.starts_with(&context) && !path.canonicalize().ok()?.starts_with(&context))
    };
    if leads_outside() == Some(true) {
        return Err(io::Error::other("it is a symlink that leads outside the build context"));
    }
    File::open(path)
}
