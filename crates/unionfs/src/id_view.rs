//! How owners appear in a mount that cannot show all of them.

use std::ops::Range;

use overply_sys::user_namespace::IdKind;

#[derive(Clone)]
pub(crate) struct Owners {
    pub users: IdView,
    pub groups: IdView,
}

/// The kernel lets nobody, not even root, change a file whose owner its user namespace lacks. Such an
/// owner is therefore shown as this process's own id. The tree keeps the true one.
#[derive(Clone)]
pub(crate) struct IdView {
    shown_as_they_are: Vec<Range<u64>>,
    own: u32,
}

impl IdView {
    /// An ordinary user can act as nobody else, and so stands for root.
    pub fn new(kind: IdKind) -> Self {
        let is_root = rustix::process::geteuid().is_root();
        let own = if is_root { 0 } else { kind.own() };
        Self { shown_as_they_are: if is_root { kind.mapped() } else { Vec::new() }, own }
    }

    pub fn shown(&self, id: u32) -> u32 {
        if self.shown_as_they_are.iter().any(|range| range.contains(&id.into())) { id } else { self.own }
    }

    pub fn stored(&self, id: u32) -> u32 {
        if id == self.own { 0 } else { id }
    }
}
