//! What layers cost on a running Docker, which of its settings cause that, and what helps.
//!
//! `image` packs this program with some files, so that nothing is pulled. `probe` is what it does in the
//! container, and `remedies` reads the result.

mod image;
mod probe;
mod remedies;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use overply_registry::Daemon;
use overply_tree::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use self::image::ProbeImage;
use self::probe::{DATA, Observed};
pub use self::probe::{TREE_FILES, Timings, enter_if_probe};
pub use self::remedies::{Cause, Remedy};
use crate::{Error, Result};

/// Field names are those of the JSON output.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub version: String,
    pub driver: String,
    pub data_root: String,
    pub file_bytes: u64,
    pub tree_files: u64,
    /// On files of the image.
    pub layers: Timings,
    /// On the same files, once Docker has copied them into a volume.
    pub volume: Timings,
    pub causes: Vec<Cause>,
    pub remedies: Vec<Remedy>,
}

/// Measures with a large file of `file_bytes`, and removes what it made, also once `stop` is set.
pub fn examine(daemon: &Daemon, file_bytes: u64, stop: &AtomicBool) -> Result<Report> {
    let info = daemon.info()?;
    let text = |key: &str| info[key].as_str().unwrap_or_default().to_owned();
    let (ours, theirs) = (rustix::system::uname(), format!("{}/{}", text("OSType"), text("Architecture")));
    if theirs != format!("linux/{}", ours.machine().to_string_lossy()) {
        return Err(Error::Probe(format!("it runs on {theirs}, where this binary does not")));
    }
    let image = ProbeImage::new(file_bytes, stop).map_err(|error| Error::Probe(error.to_string()))?;
    let name = format!("overply-doctor-{}-{}", Timestamp::now().seconds, std::process::id());
    let trial = Trial { daemon, image: &image, name: &name, stop };
    let measure = || {
        daemon.import(&name, |out| image.write(out))?;
        Ok((trial.run(json!({}))?, trial.run(json!({ DATA: {} }))?))
    };
    let (layers, volume) = tidied(measure(), daemon.remove_image(&name))?;
    let (causes, remedies) = remedies::diagnose(&info, &layers);
    Ok(Report {
        version: text("ServerVersion"),
        driver: text("Driver"),
        data_root: text("DockerRootDir"),
        file_bytes,
        tree_files: TREE_FILES,
        layers: layers.timings,
        volume: volume.timings,
        causes,
        remedies,
    })
}

struct Trial<'a> {
    daemon: &'a Daemon,
    image: &'a ProbeImage<'a>,
    /// Of the image and of the container.
    name: &'a str,
    stop: &'a AtomicBool,
}

impl Trial<'_> {
    fn run(&self, volumes: Value) -> Result<Observed> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::Probe("interrupted".into()));
        }
        let config = json!({
            "Image": self.name,
            "Cmd": self.image.argv,
            "Env": self.image.env,
            "Volumes": volumes,
            "Tty": true,
            "HostConfig": {"NetworkMode": "none", "LogConfig": {"Type": "json-file"}},
        });
        let observe = || {
            let started = Instant::now();
            self.daemon.create_container(self.name, &config)?;
            let create = started.elapsed().as_secs_f64();
            let (has_succeeded, printed) = self.daemon.run_container(self.name)?;
            let observed = serde_json::from_slice::<Observed>(&printed).ok().filter(|_| has_succeeded);
            let failed = || format!("the container failed: {}", String::from_utf8_lossy(&printed).trim());
            let observed = observed.ok_or_else(|| Error::Probe(failed()))?;
            Ok(Observed { timings: Timings { create, ..observed.timings }, ..observed })
        };
        tidied(observe(), self.daemon.remove_container(self.name))
    }
}

/// After a failure there may have been nothing to remove.
fn tidied<T>(outcome: Result<T>, removal: overply_registry::Result<()>) -> Result<T> {
    if let (Err(_), Err(error)) = (&outcome, &removal) {
        tracing::debug!(%error, "nothing was removed from Docker");
    }
    outcome.and_then(|value| Ok(removal.map(|()| value)?))
}
