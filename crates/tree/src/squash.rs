//! Joining layers into one.

use crate::{Change, Tree, TreeError, diff};

/// One layer with the effect of all `layers` on `base`.
pub fn squash(base: &Tree, layers: Vec<Vec<Change>>) -> Result<Vec<Change>, TreeError> {
    let mut tree = base.clone();
    for (position, mut layer) in layers.into_iter().enumerate() {
        for change in &mut layer {
            // Names are one inode only where one layer wrote them together.
            if let Change::Put { entry, .. } = change {
                entry.link = entry.link.map(|link| link.within(position as u64));
            }
        }
        tree.apply(&layer)?;
    }
    diff(base, &tree)
}
