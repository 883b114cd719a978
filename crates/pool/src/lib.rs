//! The pool: an XFS filesystem in a sparse file, for hosts whose own filesystem has no reflink.
//!
//! OverlayFS copies a file up by reflink where it can, so in the pool a first write costs the same at any
//! file size. Each process mounts the pool in its private mount namespace. They share one loop device,
//! which detaches itself when the last mount goes.

mod error;
mod format;
mod mounted;
mod pool;
mod reflink;

pub use error::{Error, Result, Unavailable};
pub use mounted::{Mounted, Watch};
pub use pool::Pool;
pub use reflink::has_reflink;
