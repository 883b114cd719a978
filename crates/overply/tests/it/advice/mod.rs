//! `lint`, `context` and `doctor --docker`, and the limits on what is read.

mod context;
mod docker;
mod limits;
mod lint;
mod rewrites;

use crate::sandbox::Sandbox;

/// `src` has 120 files of 1,000 bytes, all in `src/lib`.
fn project(dockerfile: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for index in 0..120 {
        sandbox.write(format!("src/lib/{index}.rs"), format!("{index:1000}"));
    }
    sandbox.write("Dockerfile", dockerfile);
    sandbox.shell("chmod -R u=rwX,go=rX .");
    sandbox
}
