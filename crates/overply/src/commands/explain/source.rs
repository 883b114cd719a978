//! Finds the image that the user named. The prefixes are skopeo's.

use std::env::temp_dir;
use std::path::Path;

use overply_image::{Image, Layout, Platform, Reference};
use overply_registry::Daemon;
use overply_store::StoreImage;

use super::stored;
use crate::app::App;
use crate::failure::Failure;

pub fn open(app: &App, text: &str, platform: Option<&Platform>) -> Result<Image, Failure> {
    let wanted = platform.cloned().unwrap_or_else(Platform::host);
    let (prefix, rest) = text.split_once(':').unwrap_or_default();
    let place = rest.strip_prefix("//").unwrap_or(rest);
    let image = match prefix.to_ascii_lowercase().as_str() {
        "oci" => {
            let (path, name) = split_name(place);
            Layout::open_directory(path)?.image(name, &wanted)?
        }
        "oci-archive" | "docker-archive" => {
            let (path, name) = split_name(place);
            Layout::open_archive(path, &temp_dir())?.image(name, &wanted)?
        }
        "docker-daemon" => from_docker(place, text, &wanted)?,
        // Without the slashes, this is a tag of the image called `docker`.
        "docker" if rest.starts_with("//") => from_registry(app, place, &wanted)?,
        _ => match from_store(app, text, &wanted, platform.is_some())? {
            Some(image) => image,
            None => refuse_file(text).and_then(|()| from_registry(app, text, &wanted))?,
        },
    };
    match platform.filter(|platform| !platform.matches(&image.platform())) {
        Some(platform) => Err(Failure::new(format!("{text} is for {}, not {platform}", image.platform()))),
        None => Ok(image),
    }
}

/// Whether [`open`] looks in the store.
pub fn may_be_stored(app: &App, text: &str) -> bool {
    let prefixes = ["oci:", "oci-archive:", "docker-archive:", "docker-daemon:", "docker://"];
    !prefixes.iter().any(|prefix| text.to_ascii_lowercase().starts_with(prefix)) && has_store(app)
}

/// Opening a store would create it.
pub fn has_store(app: &App) -> bool {
    app.store_path()
        .is_ok_and(|path| std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()))
}

/// Splits `PATH[:NAME]`, both of which may hold colons, after the longest path that exists.
fn split_name(text: &str) -> (&Path, Option<&str>) {
    let whole = (Path::new(text), None);
    let splits = text.rmatch_indices(':').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    std::iter::once(whole).chain(splits).find(|(path, _)| path.exists()).unwrap_or(whole)
}

fn from_docker(name: &str, origin: &str, platform: &Platform) -> Result<Image, Failure> {
    // Given a repository without a tag, Docker would save all its tags.
    let is_id = name.len() >= 12 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_exact = is_id || name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    let archive =
        Daemon::from_env()?.save(&if is_exact { name.to_owned() } else { format!("{name}:latest") })?;
    Ok(Layout::read_archive(archive, origin, &temp_dir())?.image(None, platform)?)
}

fn from_store(app: &App, name: &str, platform: &Platform, is_strict: bool) -> Result<Option<Image>, Failure> {
    if !may_be_stored(app, name) {
        return Ok(None);
    }
    let store = app.store()?;
    let images = app.images()?.find(name)?;
    let foreign = images.first().filter(|_| !is_strict).cloned();
    StoreImage::select(images, platform).or(foreign).map(|image| stored::open(store, &image)).transpose()
}

fn from_registry(app: &App, name: &str, platform: &Platform) -> Result<Image, Failure> {
    Ok(app.registry()?.resolve(&Reference::parse(name)?, platform)?.image)
}

/// Keeps an archive's name from being sent to a registry.
fn refuse_file(text: &str) -> Result<(), Failure> {
    let path = Path::new(text);
    let prefix = match path {
        _ if path.is_file() && (text.contains(".tar") || Reference::parse(text).is_err()) => "oci-archive",
        _ if path.join("oci-layout").exists() => "oci",
        _ => return Ok(()),
    };
    Err(Failure::new(format!("{text} is a path, not an image's name")).hint(format!("write {prefix}:{text}")))
}
