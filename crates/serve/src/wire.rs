//! The types that `proto/` defines.

#[allow(dead_code, clippy::all, clippy::unwrap_used)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/wire.rs"));
}

use std::collections::BTreeMap;

use overply_tree::Timestamp;

pub use self::generated::containerd::services::content::v1 as content;
pub use self::generated::moby::buildkit::secrets::v1 as secrets;
pub use self::generated::moby::buildkit::v1 as control;
pub use self::generated::moby::buildkit::v1::frontend as gateway;
pub use self::generated::moby::filesync::v1 as filesync;
pub use self::generated::moby::sshforward::v1 as ssh;
pub use self::generated::moby::upload::v1 as upload;
pub use self::generated::shared::*;

pub type Strings = BTreeMap<String, String>;

pub fn now() -> Option<Time> {
    let Timestamp { seconds, nanos } = Timestamp::now();
    Some(Time { seconds, nanos: nanos.cast_signed() })
}
