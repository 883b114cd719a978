//! Opening the context that a command is about.

use std::path::Path;

use overply_context::{Context, ContextOptions, IgnoreFile};

use crate::failure::Failure;

pub fn check_is_directory(context: &Path) -> Result<(), Failure> {
    let name = context.display();
    match context.metadata() {
        Ok(metadata) if metadata.is_dir() => Ok(()),
        Ok(_) => Err(Failure::new(format!("the context {name} is not a directory"))
            .hint(format!("if it is the Dockerfile, write `-f {name}`"))),
        Err(error) => Err(Failure::new(format!("cannot read the context {name}: {error}"))),
    }
}

pub fn open_context(directory: &Path, ignore: &IgnoreFile) -> Result<Context, Failure> {
    Ok(Context::open(
        directory,
        ContextOptions { ignore: ignore.rules.clone(), ..ContextOptions::default() },
    )?)
}
