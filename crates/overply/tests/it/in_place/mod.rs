//! The in-place engine and Kaniko's command line, in default containers of the image that `scripts/image` makes.

mod engine;
mod fixture;

use self::fixture::Cluster;

/// The image and the daemon take seconds to make, so all checks share them.
#[test]
fn in_default_containers() {
    let Some(cluster) = Cluster::start() else { return };
    std::thread::scope(|scope| {
        for (name, check) in engine::CHECKS.iter() {
            let thread = std::thread::Builder::new().name((*name).into());
            thread.spawn_scoped(scope, || check(&cluster)).unwrap();
        }
    });
}
