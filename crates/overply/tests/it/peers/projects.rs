//! Dockerfiles as real projects write them. Scripts play the package managers, so no hub is needed.

use super::comparison::Comparison;

/// A name, the image that it starts from, the script that writes its sources, and its Dockerfile.
macro_rules! project {
    ($name:literal, $image:literal) => {
        (
            $name,
            $image,
            include_str!(concat!("projects/", $name, ".sh")),
            include_str!(concat!("projects/", $name, ".Dockerfile")),
        )
    };
}

const PROJECTS: [(&str, &str, &str, &str); 5] = [
    project!("node", "node:22-alpine"),
    project!("python", "python:3.12-slim"),
    project!("go", "golang:1.23"),
    project!("java", "temurin:21"),
    project!("rust", "rust:1.85"),
];

const ARGS: [&str; 4] = ["--build-arg", "VERSION=1.4.0", "--label", "revision=3f2a"];

#[test]
fn real_projects_build_as_on_docker() {
    let Some(mut comparison) = Comparison::start() else { return };
    for (name, image, sources, dockerfile) in PROJECTS {
        comparison.sandbox.shell("find . -mindepth 1 -delete");
        comparison.sandbox.write("stand-in", include_str!("projects/stand-in.sh"));
        comparison.expect_same(image, include_str!("projects/bases.Dockerfile"), &["--target", name]);

        comparison.sandbox.shell(&format!("rm stand-in\n{sources}"));
        comparison.expect_same(&format!("{name}:first"), dockerfile, &ARGS);
    }
    // A rebuild of the last project finds its dependencies in both caches.
    comparison.sandbox.shell("echo edited >> src/main.rs; rm src/old.rs");
    comparison.expect_same("rust:edited", include_str!("projects/rust.Dockerfile"), &ARGS);
    comparison.assert_no_differences();
}
