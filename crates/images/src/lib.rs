//! The images of a store as users know them: by name, and as they come from and go to other places.
//!
//! A call that changes names holds the store's lock on names from reading them until its change is
//! published, and makes the change in one transaction. Layers are fetched before that, and deleted after.

mod archives;
mod error;
mod images;
mod joining;
mod lookup;
mod manifests;
mod names;
mod pull;
mod push;
mod remove;

pub use error::{Error, Result};
pub use images::Images;
pub use joining::{Joined, Joining, Published};
pub use lookup::Listed;
pub use names::parse_tag;
pub use pull::{Pulled, Remote, names_to_pull};
pub use remove::{Removed, Users};
