//! A build whose right result is known, to run into faults and again after them.

use std::fs;
use std::path::Path;
use std::process::Command;

use overply_testkit::{Listing, Unpacked};

use crate::sandbox::{Outcome, Sandbox};

const DOCKERFILE: &str = "FROM base
COPY . /src
RUN mv /src /app && chown -R 7:7 /app
RUN cat /app/tree/* > /joined
RUN cat /app/edition >> /joined
";

/// Changes every file of the context, so that no step is cached.
pub fn write_edition(sandbox: &Sandbox, edition: u64) {
    sandbox.write("edition", edition.to_string());
    for file in 10..50 {
        sandbox.write(format!("tree/{file}"), format!("edition {edition}, file {file}\n").repeat(file * 10));
    }
}

/// `extra` are further instructions, which change no file.
pub fn command(sandbox: &Sandbox, extra: &str, archive: &Path) -> Command {
    let mut command = sandbox.build_command(&format!("{DOCKERFILE}{extra}"));
    command.arg("-o").arg(format!("type=oci,dest={}", archive.display())).args(["-o", "type=image", "."]);
    command
}

#[track_caller]
pub fn assert_right_image(sandbox: &Sandbox, archive: &Path) {
    let image = Unpacked::new(archive);
    let mut expected = Listing::of(&sandbox.context());
    expected.nodes.values_mut().for_each(|node| (node.uid, node.gid) = (7, 7));
    Listing::of(&image.rootfs().join("app")).assert_same(&expected);
    assert!(image.read("joined") == sandbox.shell("cat tree/* edition"), "/joined differs");
    assert!(!image.rootfs().join("src").exists());
}

/// The store passes its check, and the next build, with whatever is cached, gives the right image.
#[track_caller]
pub fn assert_sound(sandbox: &Sandbox) {
    sandbox.run(&["check"]).succeeds();
    let archive = sandbox.path("next.tar");
    Outcome::of(&mut command(sandbox, "", &archive)).succeeds();
    assert_right_image(sandbox, &archive);
    fs::remove_file(archive).unwrap();
}
