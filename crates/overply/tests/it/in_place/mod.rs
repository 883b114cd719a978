//! The in-place engine and Kaniko's command line, in default containers of the image that `scripts/image` makes.

mod buildx;
mod engine;
mod fixture;
mod kaniko;

use self::fixture::Cluster;

/// The image and the daemon take seconds to make, so all checks share them.
/// `OVERPLY_TEST_CHECKS=NAME,...` picks some.
#[test]
fn in_default_containers() {
    let Some(cluster) = Cluster::start() else { return };
    let only = std::env::var("OVERPLY_TEST_CHECKS").unwrap_or_default();
    std::thread::scope(|scope| {
        let all = engine::CHECKS.iter().chain(&kaniko::CHECKS).chain([&buildx::CHECK]);
        for (name, check) in all.filter(|(name, _)| only.is_empty() || only.split(',').any(|it| it == *name))
        {
            let thread = std::thread::Builder::new().name((*name).into());
            thread.spawn_scoped(scope, || check(&cluster)).unwrap();
        }
    });
}
