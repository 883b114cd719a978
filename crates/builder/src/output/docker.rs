//! Loading an image into a running Docker, without the layers that it has.

use std::collections::HashSet;

use overply_image::{Descriptor, Export, write_archive_without};
use overply_registry::Daemon;

use crate::Result;

/// Docker's classic store opens a layer's file only if it lacks the layer, and its error names the first
/// that it misses. So an archive without layers either loads, or tells from where on they are needed.
/// With containerd's store such an archive would load an image with blobs missing, so that gets them all.
pub(super) fn load(exports: &[Export; 1]) -> Result<()> {
    let daemon = Daemon::from_env()?;
    let layers: Vec<&Descriptor> = exports[0].images.iter().flat_map(|image| image.layers()).collect();
    let send_from = |first: usize| {
        let needed: HashSet<_> = layers[first..].iter().map(|layer| layer.digest).collect();
        let left_out =
            layers.iter().map(|layer| layer.digest).filter(|digest| !needed.contains(digest)).collect();
        daemon.load(move |out| Ok(write_archive_without(out, exports, left_out)?)).map(drop)
    };
    if !daemon.info()?["DriverStatus"].to_string().contains("io.containerd.snapshotter") {
        let Err(error) = send_from(layers.len()) else { return Ok(()) };
        let named = layers.iter().position(|layer| error.to_string().contains(&layer.digest.short()));
        // If an image is removed meanwhile, Docker may need more than it said.
        if let Some(first @ 1..) = named
            && send_from(first).inspect_err(|error| tracing::debug!(%error, "sending every layer")).is_ok()
        {
            return Ok(());
        }
    }
    Ok(send_from(0)?)
}
