//! The model of one stage's filesystem. Paths are clean and absolute.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::rc::Rc;
use std::sync::Arc;

use overply_dockerfile::{Wildcard, has_wildcard};
use overply_tree::{ContentReader, Node};

use crate::Cost;

/// Directories that base images often have.
const USUAL_DIRECTORIES: [&str; 15] = [
    "/bin",
    "/etc",
    "/go/src",
    "/home",
    "/mnt",
    "/opt",
    "/root",
    "/srv",
    "/tmp",
    "/usr/bin",
    "/usr/local/bin",
    "/usr/share/nginx/html",
    "/usr/src",
    "/var/lib",
    "/var/www/html",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Directory,
    File,
    Symlink,
    /// A file of unknown size, which is likely to be large.
    Download,
    /// A tree of the same kind.
    Unmeasured,
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    pub kind: Kind,
    pub size: u64,
    pub mode: u32,
    /// From [`owner`].
    pub owner: Option<Rc<str>>,
    /// The number of the step whose layer holds it.
    pub step: usize,
    /// The entry of the context that it is a copy of.
    pub node: Option<Arc<Node>>,
    /// The text of a heredoc.
    pub text: Option<Rc<str>>,
    /// An archive that some step has extracted.
    pub unpacked: bool,
}

impl File {
    pub fn new(kind: Kind, step: usize) -> Self {
        let mode = if matches!(kind, Kind::File | Kind::Download) { 0o644 } else { 0o755 };
        Self { kind, size: 0, mode, owner: None, step, node: None, text: None, unpacked: false }
    }

    pub fn is_regular(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Download)
    }

    pub fn cost(&self) -> Cost {
        match self.kind {
            Kind::Directory => Cost::default(),
            Kind::File | Kind::Symlink => Cost::file(self.size),
            Kind::Download | Kind::Unmeasured => Cost { unmeasured: true, ..Cost::default() },
        }
    }

    /// Up to `limit` bytes from the start, if they are known.
    pub fn head(&self, reader: &dyn ContentReader, limit: usize) -> Option<Vec<u8>> {
        if let Some(text) = &self.text {
            return Some(text.bytes().take(limit).collect());
        }
        let data = self.node.as_ref()?.entry.file()?;
        let mut bytes = vec![0; usize::try_from(data.size).map_or(limit, |size| size.min(limit))];
        reader.read_at(data, 0, &mut bytes).ok().map(|()| bytes)
    }
}

/// The root itself has no entry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Files(BTreeMap<String, File>);

impl Files {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.0.get(path)
    }

    pub fn get_mut(&mut self, path: &str) -> Option<&mut File> {
        self.0.get_mut(path)
    }

    pub fn is_directory(&self, path: &str) -> bool {
        path == "/" || self.get(path).is_some_and(|file| file.kind == Kind::Directory)
    }

    /// Its parent must be there already.
    pub fn insert(&mut self, path: String, file: File) {
        if path != "/" {
            self.0.insert(path, file);
        }
    }

    pub fn insert_with_parents(&mut self, path: String, file: File) {
        self.make_directories(parent(&path), file.step);
        self.insert(path, file);
    }

    pub fn make_directories(&mut self, mut path: &str, step: usize) {
        while path != "/" && !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), File::new(Kind::Directory, step));
            path = parent(path);
        }
    }

    pub fn remove(&mut self, path: &str) -> Option<File> {
        self.0.remove(path)
    }

    /// Everything beneath `directory`, each directory before its contents.
    pub fn beneath(&self, directory: &str) -> impl Iterator<Item = (&str, &File)> + use<'_> {
        let stem = directory.trim_end_matches('/');
        // `0` follows `/`.
        self.0.range(format!("{stem}/")..format!("{stem}0")).map(|(path, file)| (path.as_str(), file))
    }

    /// `path` and everything beneath it.
    pub fn subtree(&self, path: &str) -> impl Iterator<Item = (&str, &File)> + use<'_> {
        let top = self.0.get_key_value(path).map(|(path, file)| (path.as_str(), file));
        top.into_iter().chain(self.beneath(path))
    }

    /// The names in `directory`.
    pub fn names(&self, directory: &str) -> Vec<&str> {
        let stem = directory.trim_end_matches('/');
        let end = format!("{stem}0");
        let (mut names, mut start) = (Vec::new(), Included(format!("{stem}/")));
        while let Some((path, _)) = self.0.range((start, Excluded(end.clone()))).next() {
            let rest = path.get(stem.len() + 1..).unwrap_or_default();
            start = match rest.split_once('/') {
                Some((name, _)) => Included(format!("{stem}/{name}0")),
                None => {
                    names.push(rest);
                    Excluded(path.clone())
                }
            };
        }
        names
    }

    /// The paths that match. With `like_shell`, a wildcard does not match a leading dot.
    pub fn glob(&self, pattern: &str, like_shell: bool) -> Vec<String> {
        let mut paths = vec!["/".to_owned()];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            let wildcard = has_wildcard(part).then(|| Wildcard::new(part).ok()).flatten();
            let shows_hidden = !like_shell || part.starts_with('.');
            let matches = |directory: &String| -> Vec<String> {
                let Some(wildcard) = &wildcard else { return vec![child(directory, part)] };
                let names = self.names(directory).into_iter();
                names
                    .filter(|name| {
                        (shows_hidden || !name.starts_with('.')) && wildcard.matches(name.as_bytes())
                    })
                    .map(|name| child(directory, name))
                    .collect()
            };
            paths = paths.iter().flat_map(matches).filter(|path| self.0.contains_key(path)).collect();
        }
        paths
    }
}

/// `rest` may be empty, and may start with a slash.
pub(crate) fn child(directory: &str, rest: &str) -> String {
    match rest.trim_start_matches('/') {
        "" => directory.to_owned(),
        rest => [directory.trim_end_matches('/'), rest].join("/"),
    }
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty()).unwrap_or("/")
}

/// From `path` itself up to the root.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (*path != "/").then(|| parent(path)))
}

/// Whether `path` is `directory` or lies beneath it.
pub(crate) fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn is_usual_directory(path: &str) -> bool {
    USUAL_DIRECTORIES.iter().any(|usual| is_within(usual, path))
}

/// One spelling for what USER, `--chown` and `chown` take. `None` is root.
pub(super) fn owner(text: &str) -> Option<Rc<str>> {
    let (user, group) = text.split_once([':', '.']).unwrap_or((text, ""));
    let is_root = [user, group].iter().all(|name| matches!(*name, "root" | "0" | ""));
    (!is_root).then(|| Rc::from(if group.is_empty() || group == user { user } else { text }))
}
