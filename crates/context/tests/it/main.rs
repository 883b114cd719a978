//! Contexts on a real file system.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use overply_context::{Context, ContextOptions, IgnoreFile, is_change, open_build_file};
use overply_dockerfile::Ignore;
use overply_tree::{ContentId, ContentReader, FileData, Tree, TreePath};
use tempfile::TempDir;

struct Fixture(TempDir);

impl Fixture {
    /// Each file holds its own path.
    fn with(files: &[&str]) -> Self {
        let fixture = Self(tempfile::tempdir_in("/var/tmp").unwrap());
        files.iter().for_each(|file| fixture.write(file, file));
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("context").join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn open(&self) -> Context {
        let hash_file = Some(self.0.path().join("hashes"));
        Context::open(&self.path(""), ContextOptions { hash_file, ..ContextOptions::default() }).unwrap()
    }

    /// As a build that comes later than the clock's tick, and reads the file.
    fn build(&self, name: &str) -> ContentId {
        std::thread::sleep(Duration::from_millis(50));
        let context = self.open();
        let file = file(&context, name);
        let hash = file.hash(&context).unwrap();
        context.confirm_hash(&file, hash).unwrap();
        context.save_hashes().unwrap();
        hash
    }

    fn known_hash(&self, name: &str) -> Option<ContentId> {
        let context = self.open();
        context.known_hash(&file(&context, name))
    }
}

fn file(context: &Context, name: &str) -> FileData {
    context.tree().get(&TreePath::new(name)).unwrap().unwrap().entry.file().unwrap().clone()
}

fn read(context: &Context, file: &FileData) -> std::io::Result<String> {
    let mut bytes = vec![0; file.size as usize];
    context.read_at(file, 0, &mut bytes).map(|()| String::from_utf8(bytes).unwrap())
}

#[test]
fn the_tree_has_neither_ignored_files_nor_the_store() {
    let fixture = Fixture::with(&["a", "b.log", "docs/keep", "docs/drop", "empty/drop", "store/db"]);
    let ignore = Ignore::from_patterns(["*.log", "docs", "empty", "!*/keep"]).unwrap();
    let options = ContextOptions { ignore, hash_file: None, leave_out: Some(fixture.path("store")) };
    let context = Context::open(&fixture.path(""), options).unwrap();
    let changes = overply_tree::diff(&Tree::default(), context.tree()).unwrap();
    let paths: Vec<String> = changes.iter().map(|change| change.path().to_string()).collect();
    assert_eq!(paths, ["/a", "/docs", "/docs/keep"]);
    assert_eq!(read(&context, &file(&context, "docs/keep")).unwrap(), "docs/keep");
}

#[test]
fn a_hash_is_remembered_until_the_file_is_edited() {
    let fixture = Fixture::with(&["one"]);
    assert_eq!(fixture.known_hash("one"), None);
    assert_eq!(fixture.build("one"), ContentId::of(b"one"));
    assert_eq!(fixture.known_hash("one"), Some(blake3::hash(b"one").into()));

    let modified = fs::metadata(fixture.path("one")).unwrap().modified().unwrap();
    fixture.write("one", "two");
    fs::File::open(fixture.path("one")).unwrap().set_modified(modified).unwrap();
    assert_eq!(fixture.known_hash("one"), None);
}

#[test]
fn a_damaged_file_of_hashes_is_not_believed() {
    let fixture = Fixture::with(&["one"]);
    fixture.build("one");
    let path = fixture.0.path().join("hashes");
    let mut bytes = fs::read(&path).unwrap();
    let in_the_hash = bytes.len() - 40;
    bytes[in_the_hash] ^= 1;
    fs::write(path, bytes).unwrap();
    assert_eq!(fixture.known_hash("one"), None);
}

#[test]
fn a_file_that_is_not_as_it_was_listed_is_named() {
    let fixture = Fixture::with(&["shrinks", "vanishes", "differs"]);
    let context = fixture.open();
    let [shrinks, vanishes, differs] = ["shrinks", "vanishes", "differs"].map(|name| file(&context, name));
    fixture.write("shrinks", "");
    fs::remove_file(fixture.path("vanishes")).unwrap();
    context.confirm_hash(&differs, ContentId([1; 32])).unwrap();
    for (name, error) in [
        ("shrinks", read(&context, &shrinks).unwrap_err()),
        ("vanishes", read(&context, &vanishes).unwrap_err()),
        ("differs", context.confirm_hash(&differs, ContentId([2; 32])).unwrap_err()),
    ] {
        assert!(is_change(&error) && error.to_string().contains(&format!("/{name} changed")), "{error}");
    }
}

#[test]
fn a_dockerfiles_own_ignore_file_comes_first() {
    let fixture = Fixture::with(&[".containerignore", "app.dockerignore"]);
    let found = |name| IgnoreFile::find(&fixture.path(""), Some(&fixture.path(name))).unwrap().path;
    assert_eq!(found("Dockerfile"), None);
    assert_eq!(found("Containerfile"), Some(fixture.path(".containerignore")));
    fixture.write(".dockerignore", "");
    assert_eq!(found("Containerfile"), Some(fixture.path(".dockerignore")));
    assert_eq!(found("app"), Some(fixture.path("app.dockerignore")));
}

#[test]
fn a_build_file_may_not_lead_out_of_the_context() {
    let fixture = Fixture::with(&["inside", "../outside"]);
    symlink("inside", fixture.path("in")).unwrap();
    symlink("../outside", fixture.path("out")).unwrap();
    let open = |name| open_build_file(&fixture.path(""), &fixture.path(name));
    assert!(open("in").is_ok() && open("../outside").is_ok());
    assert!(open("out").unwrap_err().to_string().contains("outside the build context"));
}
