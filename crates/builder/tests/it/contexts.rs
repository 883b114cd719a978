//! A step sees the bytes that its key names, whatever happens to the context during the build.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use overply_builder::{MountSource, Session};

use crate::fixture::{Fixture, build, silent};

/// `RUN edit` calls `edit`, once. A command with a bind mount gives the text of the mounted file.
fn session(fixture: &Fixture, edit: impl Fn() + Send + Sync + 'static) -> Session {
    // Until the clock has ticked, files count as being written.
    std::thread::sleep(Duration::from_millis(50));
    let is_due = AtomicBool::new(true);
    fixture.session(move |store, process, _| {
        let Some(MountSource::Snapshot { snapshot, path }) =
            process.mounts.first().map(|mount| &mount.source)
        else {
            is_due.swap(false, Ordering::Relaxed).then(&edit);
            return Ok(String::new());
        };
        let file = snapshot.tree().get(path)?.unwrap().entry.file().unwrap();
        let mut bytes = vec![0; file.size as usize];
        store.snapshots().content()?.read_at(file, 0, &mut bytes).unwrap();
        Ok(String::from_utf8(bytes).unwrap())
    })
}

const READERS: [&str; 2] = ["COPY src/main /seen", "RUN --mount=source=src/main,target=/main seen"];

fn dockerfile(reader: &str) -> String {
    format!("FROM scratch AS out\nCOPY src/first /\nRUN edit\n{reader}")
}

#[test]
fn a_file_that_is_saved_during_a_step_arrives_whole() {
    for reader in READERS {
        let fixture = Fixture::new();
        fixture.write("src/first", "");
        fixture.write("src/main", "short");
        let main = fixture.path("context/src/main");
        let session = session(&fixture, move || fs::write(&main, "a longer text").unwrap());
        build(&session, &fixture.options(&dockerfile(reader), "out")).unwrap();
        assert_eq!(fixture.read("out/seen"), "a longer text");
    }
}

#[test]
fn a_directory_that_is_swapped_during_a_step_leaves_nothing_wrong_in_the_cache() {
    for (reader, is_hashed) in READERS.into_iter().flat_map(|reader| [(reader, false), (reader, true)]) {
        let fixture = Fixture::new();
        for (name, text) in
            [("src/first", ""), ("src/main", "OLD"), ("other/first", ""), ("other/main", "NEW")]
        {
            fixture.write(name, text);
        }
        let context = fixture.path("context");
        let swap = move || {
            for (from, to) in [("src", "aside"), ("other", "src"), ("aside", "other")] {
                fs::rename(context.join(from), context.join(to)).unwrap();
            }
        };
        let (session, options) =
            (session(&fixture, swap.clone()), fixture.options(&dockerfile(reader), "out"));
        if is_hashed {
            build(&session, &fixture.options("FROM scratch AS out\nCOPY src /", "out")).unwrap();
        }
        build(&session, &options).unwrap();
        assert_eq!(fixture.read("out/seen"), "NEW");
        swap();
        build(&session, &options).unwrap();
        assert_eq!(fixture.read("out/seen"), "OLD");
    }
}

#[test]
fn a_mode_counts_only_as_far_as_chmod_leaves_it() {
    for (chmod, expected) in [("644", [1, 0, 0]), ("go=r", [1, 0, 1]), ("u+x", [1, 1, 0])] {
        let fixture = Fixture::new();
        fixture.write("directory/file", "text");
        let (session, dockerfile) = (
            fixture.session(silent),
            format!("FROM scratch AS out\nCOPY --chmod={chmod} directory /\nRUN next"),
        );
        let runs = [0o644, 0o664, 0o744].map(|mode| {
            fs::set_permissions(fixture.path("context/directory/file"), Permissions::from_mode(mode))
                .unwrap();
            build(&session, &fixture.options(&dockerfile, "out")).unwrap();
            fixture.ran().len()
        });
        assert_eq!(runs, expected, "{chmod}");
    }
}
