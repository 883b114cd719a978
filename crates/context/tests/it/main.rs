//! Contexts on a real file system.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use overply_context::{Context, ContextOptions, IgnoreFile, is_change, open_build_file};
use overply_dockerfile::Ignore;
use overply_testkit::{Need, require, stdout_of};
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

    /// As a build that comes later than the clock's tick.
    fn open(&self) -> Context {
        std::thread::sleep(Duration::from_millis(50));
        let hash_file = Some(self.0.path().join("hashes"));
        Context::open(&self.path(""), ContextOptions { hash_file, ..ContextOptions::default() }).unwrap()
    }

    /// As a build that reads the file.
    fn build(&self, name: &str) -> ContentId {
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
    let options =
        ContextOptions { ignore, leave_out: Some(fixture.path("store")), ..ContextOptions::default() };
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
    let fixture = Fixture::with(&["shrinks", "grows", "rewritten", "vanishes", "replaced", "linked/file"]);
    fixture.write("filled", "");
    let context = fixture.open();
    let names = ["shrinks", "grows", "rewritten", "vanishes", "replaced", "linked/file", "filled"];
    let listed = names.map(|name| file(&context, name));
    for (name, text) in [
        ("shrinks", ""),
        ("grows", "a longer text"),
        ("rewritten", "REWRITTEN"),
        ("new", "replaced"),
        ("filled", "text"),
    ] {
        fixture.write(name, text);
    }
    fs::remove_file(fixture.path("vanishes")).unwrap();
    fs::rename(fixture.path("new"), fixture.path("replaced")).unwrap();
    fs::rename(fixture.path("linked"), fixture.path("moved")).unwrap();
    symlink("moved", fixture.path("linked")).unwrap();
    for (name, file) in names.iter().zip(listed) {
        let error = file.hash(&context).and_then(|hash| context.confirm_hash(&file, hash)).unwrap_err();
        assert!(is_change(&error) && error.to_string().contains(&format!("/{name} changed")), "{error}");
    }
}

#[test]
fn a_directory_that_vanishes_is_not_taken_for_empty() {
    let fixture = Fixture::with(&["first", "later/file"]);
    let context = fixture.open();
    file(&context, "first");
    fs::remove_dir_all(fixture.path("later")).unwrap();
    let error = context.tree().get(&TreePath::new("later/file")).unwrap_err();
    assert!(error.to_string().contains("/later changed"), "{error}");
}

#[test]
fn bytes_from_a_swapped_file_are_not_remembered_for_the_original() {
    let fixture = Fixture::with(&["one", "two"]);
    fixture.build("one");
    let context = fixture.open();
    let listed = file(&context, "one");
    assert!(is_change(&context.confirm_hash(&listed, ContentId::of(b"two")).unwrap_err()));
    context.save_hashes().unwrap();
    assert_eq!(fixture.known_hash("one"), None);
}

#[test]
fn a_log_may_grow_but_not_be_rewritten() {
    let started = Some(SystemTime::now());
    let fixture = Fixture::with(&["log"]);
    let context = Context::open(&fixture.path(""), ContextOptions { started, ..Default::default() }).unwrap();
    let log = file(&context, "log");
    let copy = || context.confirm_hash(&log, log.hash(&context).unwrap());
    fs::File::options().append(true).open(fixture.path("log")).unwrap().write_all(b" goes on").unwrap();
    copy().unwrap();
    fixture.write("log", "another text");
    assert!(is_change(&copy().unwrap_err()));
}

#[test]
fn a_file_that_is_mapped_for_writing_is_read_in_every_build() {
    if !require(&[Need::Program("python3")]) {
        return;
    }
    let fixture = Fixture::with(&["db"]);
    let script = "import mmap, sys\nm = mmap.mmap(1, 0)\nfor line in sys.stdin.buffer:\n m[:] = line[:2]; print(file=sys.stderr)";
    let mapped = fs::File::options().read(true).write(true).open(fixture.path("db")).unwrap();
    let (pipe, python) = (std::process::Stdio::piped, &mut Command::new("python3"));
    let mut writer = python.args(["-c", script]).stdin(pipe()).stdout(mapped).stderr(pipe()).spawn().unwrap();
    for text in ["v1", "v2"] {
        writeln!(writer.stdin.as_ref().unwrap(), "{text}").unwrap();
        std::io::Read::read_exact(writer.stderr.as_mut().unwrap(), &mut [0]).unwrap();
        assert_eq!(fixture.known_hash("db"), None);
        assert_eq!(fixture.build("db"), ContentId::of(text.as_bytes()));
    }
    writer.wait().unwrap();
}

#[test]
fn user_attributes_and_acls_are_left_out() {
    if !require(&[Need::Program("setfattr"), Need::Program("setfacl")]) {
        return;
    }
    let fixture = Fixture::with(&["directory/file"]);
    let set = ["-n", "user.xdg.origin.url", "-v", "token", "directory", "directory/file"];
    stdout_of(Command::new("setfattr").args(set).current_dir(fixture.path("")));
    stdout_of(Command::new("setfacl").args(["-Rm", "u:7:r,d:u:7:r"]).arg(fixture.path("directory")));
    let changes = overply_tree::diff(&Tree::default(), fixture.open().tree()).unwrap();
    assert_eq!(
        changes.iter().map(|change| change.entry().unwrap().meta.xattrs.len()).collect::<Vec<_>>(),
        [0, 0]
    );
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
