//! Engines turn a snapshot into a writable root, and that root back into a tree. All give the same image.

mod choose;
mod differ;
pub(crate) mod fuse;
mod kernel;
mod long_paths;
mod twin;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use overply_tree::{Effect, Tree};

pub use self::choose::EngineDecision;
pub(crate) use self::twin::mountable;
use crate::snapshot::Format;
use crate::{Result, Writable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// The kernel's OverlayFS with `redirect_dir` and `metacopy`.
    Overlay,
    /// The kernel's OverlayFS as Docker mounts it.
    Classic,
    /// Our own union filesystem.
    Fuse,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Overlay => "overlay",
            Self::Classic => "classic",
            Self::Fuse => "fuse",
        }
    }

    /// The format of the snapshots that it seals.
    pub(crate) fn format(self) -> Format {
        match self {
            Self::Overlay => Format::Redirect,
            Self::Classic => Format::Plain,
            Self::Fuse => Format::Packed,
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineChoice {
    /// The fastest that works here.
    #[default]
    Auto,
    Only(Engine),
}

impl FromStr for EngineChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = [Engine::Overlay, Engine::Classic, Engine::Fuse]
            .into_iter()
            .find(|engine| text.eq_ignore_ascii_case(engine.name()));
        let auto = text.eq_ignore_ascii_case("auto").then_some(Self::Auto);
        named.map(Self::Only).or(auto).ok_or("expected auto, overlay, classic or fuse")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// `fsync` may do nothing: the layer is sealed or thrown away when the process ends.
    Volatile,
    Durable,
}

pub(crate) enum Mount {
    Kernel(kernel::OverlayMount),
    Fuse(Box<overply_unionfs::Mount>),
}

impl Mount {
    /// Unmounts. An engine that keeps the tree in memory gives it.
    pub fn finish(self) -> Result<Option<(Tree, Vec<Effect>)>> {
        match self {
            Self::Kernel(mount) => mount.unmount().map(|()| None),
            Self::Fuse(mount) => Ok(mount.finish().map(|outcome| Some((outcome.tree, outcome.effects)))?),
        }
    }
}

/// Sets up a new, empty layer.
pub(crate) fn prepare(layer: &Writable) -> Result<()> {
    match layer.engine() {
        Engine::Overlay | Engine::Classic => kernel::prepare(layer),
        Engine::Fuse => Ok(()),
    }
}

pub(crate) fn mount(layer: &Writable, root: &Path, durability: Durability) -> Result<Mount> {
    match layer.engine() {
        Engine::Overlay | Engine::Classic => kernel::mount(layer, root, durability).map(Mount::Kernel),
        Engine::Fuse => fuse::mount(layer, root, durability).map(|mount| Mount::Fuse(mount.into())),
    }
}

pub(crate) fn changes(layer: &Writable) -> Result<(Tree, Vec<Effect>)> {
    match layer.engine() {
        Engine::Overlay | Engine::Classic => differ::read_upper(layer, kernel::XattrPrefix::of(layer)?),
        Engine::Fuse => fuse::changes(layer),
    }
}

/// Makes an unmounted layer's files those of a snapshot.
pub(crate) fn seal(layer: &Writable) -> Result<()> {
    match layer.engine() {
        Engine::Overlay | Engine::Classic => Ok(()),
        Engine::Fuse => fuse::seal(layer),
    }
}
