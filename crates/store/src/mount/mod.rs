//! How a writable layer and the snapshots beneath it are presented as one root filesystem.

mod fuse;
mod kernel;
mod long_paths;
mod mounter;

use self::fuse::Fuse;
pub(crate) use self::fuse::serve;
use self::kernel::Kernel;
pub use self::mounter::Durability;
pub(crate) use self::mounter::{Mount, Mounter};
use crate::{Engine, Format};

pub(crate) fn mounter(engine: Engine) -> &'static dyn Mounter {
    mounter_of(match engine {
        Engine::Overlay => Format::Redirect,
        Engine::Classic => Format::Plain,
        Engine::Fuse => Format::Packed,
    })
}

/// The one that goes on writing a layer in `format`.
pub(crate) fn mounter_of(format: Format) -> &'static dyn Mounter {
    match format {
        Format::Redirect => &Kernel { redirects: true },
        Format::Plain => &Kernel { redirects: false },
        Format::Packed => &Fuse,
    }
}
