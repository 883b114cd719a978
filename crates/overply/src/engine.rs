//! Choosing between the engines that mount and the in-place engine.

use std::path::{Path, PathBuf};

use overply_builder::{ContainerExecutor, IMAGE_DIRECTORY, InPlaceExecutor, Session};
use overply_registry::Client;
use overply_store::{EngineChoice, Store};

use crate::failure::Failure;

/// Whether this is a container of the image that `scripts/image` makes.
pub fn is_in_our_image() -> bool {
    Path::new(IMAGE_DIRECTORY).join(".overply-image").is_file()
}

/// Why builds do not use the in-place engine, where no other engine works.
pub fn in_place_obstacle(choice: EngineChoice) -> Option<String> {
    let is_wanted = choice == EngineChoice::InPlace || (choice == EngineChoice::Auto && is_in_our_image());
    let unasked = || "outside Overply's own image, it runs only with --engine in-place".into();
    InPlaceExecutor::obstacle().or_else(|| (!is_wanted).then(unasked))
}

/// Comes before any file of the build is opened. The in-place engine leaves `ignored` alone.
pub fn session(store: &Store, registry: Client, ignored: &[PathBuf]) -> Result<Session, Failure> {
    let engines = store.engines();
    let is_last_resort =
        || is_in_our_image() && in_place_obstacle(engines.choice()).is_none() && engines.decide().is_err();
    if engines.choice() == EngineChoice::InPlace || is_last_resort() {
        return Ok(Session::new(store.clone(), registry, InPlaceExecutor::new(store, ignored)?));
    }
    if !ignored.is_empty() {
        return Err(Failure::new("--ignore-path needs the in-place engine").hint("add --force"));
    }
    Ok(Session::new(store.clone(), registry, ContainerExecutor::default()))
}
