//! COPY and ADD, played on the model.

use std::rc::Rc;
use std::sync::Arc;

use overply_dockerfile::{Ignore, Wildcard, has_wildcard, path};
use overply_plan::{CopyOp, CopySource};
use overply_tree::{Node, Tree, TreeError};

use super::files::owner;
use super::tools::{is_archive, looks_small, unpacked_marker};
use super::{File, Files, Kind, child, is_usual_directory, is_within};

/// The parts of the context that steps have asked for so far.
pub(crate) struct ContextFiles<'a> {
    tree: &'a Tree,
    loaded: Vec<String>,
    pub files: Files,
}

impl<'a> ContextFiles<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, loaded: Vec::new(), files: Files::default() }
    }

    /// Reads everything that `pattern` can select.
    pub fn load(&mut self, pattern: &str) -> Result<(), TreeError> {
        let mut matches = vec![("/".to_owned(), self.tree.root())];
        for part in pattern.split('/').filter(|part| !part.is_empty()).take_while(|part| !part.contains("**"))
        {
            let wildcard = has_wildcard(part).then(|| Wildcard::new(part).ok()).flatten();
            let mut next = Vec::new();
            for (directory, node) in matches {
                let selected = node.contents.children()?.iter().filter(|node| {
                    wildcard
                        .as_ref()
                        .map_or(*node.name == *part.as_bytes(), |wildcard| wildcard.matches(&node.name))
                });
                next.extend(
                    selected.map(|node| (child(&directory, &String::from_utf8_lossy(&node.name)), node)),
                );
            }
            matches = next;
        }
        for (path, node) in matches {
            if self.loaded.iter().any(|loaded| is_within(&path, loaded)) {
                continue;
            }
            overply_context::preload(&node.contents)?;
            self.files.make_directories(super::parent(&path), 0);
            self.loaded.extend(node.entry.is_directory().then(|| path.clone()));
            self.add(path, node)?;
        }
        Ok(())
    }

    fn add(&mut self, path: String, node: &Arc<Node>) -> Result<(), TreeError> {
        let mut pending = vec![(path, node)];
        while let Some((path, node)) = pending.pop() {
            let children = node.contents.children()?.iter().rev();
            pending.extend(children.map(|node| (child(&path, &String::from_utf8_lossy(&node.name)), node)));
            let kind = match node.entry.kind {
                overply_tree::Kind::Directory => Kind::Directory,
                overply_tree::Kind::Symlink(_) => Kind::Symlink,
                _ => Kind::File,
            };
            let (size, mode) = (node.entry.size(), node.entry.meta.mode);
            self.files.insert(path, File { size, mode, node: Some(node.clone()), ..File::new(kind, 0) });
        }
        Ok(())
    }
}

/// Copies from `from`, if its files are known. Returns the paths taken from it.
pub(crate) fn copy<'a>(op: &CopyOp, from: Option<&'a Files>, files: &mut Files, step: usize) -> Vec<&'a str> {
    let mut copier = Copier { op, files, step, owner: op.chown.as_deref().and_then(owner) };
    let excludes = Ignore::from_patterns(&op.excludes).unwrap_or_default();
    let mut taken = Vec::new();
    for source in &op.sources {
        match (source, from) {
            (CopySource::Path { path, parents_from: Some(root), .. }, Some(from)) => {
                let pattern = Ignore::from_patterns(path.get(root.len()..)).unwrap_or_default();
                let is_wanted = |relative: &[u8]| path == root || pattern.is_excluded(relative);
                for (path, relative, file) in contents(from, root, &excludes) {
                    if is_wanted(relative.as_bytes()) {
                        copier.files.make_directories(super::parent(&child(&op.dest, relative)), step);
                        copier.put(child(&op.dest, relative), file.clone());
                        taken.push(path);
                    }
                }
            }
            (CopySource::Path { path, unpack, .. }, Some(from)) => {
                for found in from.glob(path, false) {
                    if from.is_directory(&found) {
                        copier.files.make_directories(&op.dest, step);
                        for (path, relative, file) in contents(from, &found, &excludes) {
                            copier.put(child(&op.dest, relative), file.clone());
                            taken.push(path);
                        }
                    } else if let Some((path, file)) = from.subtree(&found).next()
                        && !excludes.is_excluded(path::file_name(path).as_bytes())
                    {
                        copier.single(path::file_name(path), file.clone(), *unpack);
                        taken.push(path);
                    }
                }
            }
            (CopySource::Path { .. }, None) => {}
            (CopySource::Heredoc { name, content }, _) => {
                let (size, text) = (content.len() as u64, Some(content.as_str().into()));
                copier.single(name, File { size, text, ..File::new(Kind::File, step) }, false);
            }
            (CopySource::Url { name, unpack, .. }, _) if !looks_small(name) && !looks_small(&op.dest) => {
                copier.single(name, File { mode: 0o600, ..File::new(Kind::Download, step) }, *unpack);
            }
            (CopySource::Url { .. }, _) => {}
            (CopySource::Git(_), _) => {
                copier
                    .files
                    .insert_with_parents(unpacked_marker(&op.dest), File::new(Kind::Unmeasured, step));
            }
        }
    }
    taken
}

/// Notes what a COPY takes from an image, or from a stage's RUN steps, of which the last had the number `last_run`.
pub(crate) fn copy_built(op: &CopyOp, from: Option<(&Files, Option<usize>)>, files: &mut Files, step: usize) {
    let is_built = |source: &CopySource| {
        let CopySource::Path { path, .. } = source else { return false };
        let may_have_grown = |(from, last_run): (&Files, Option<usize>)| {
            let is_open = |found: &String| {
                from.get(found).is_none_or(|file| file.kind == Kind::Directory && Some(file.step) <= last_run)
            };
            from.glob(path, false).iter().all(is_open)
        };
        !looks_small(path) && from.is_none_or(may_have_grown)
    };
    if op.sources.iter().any(is_built) && files.get(&op.dest).is_none_or(|file| file.kind == Kind::Directory)
    {
        let owner = op.chown.as_deref().and_then(owner);
        files.insert_with_parents(
            unpacked_marker(&op.dest),
            File { owner, ..File::new(Kind::Unmeasured, step) },
        );
    }
}

/// What is beneath `directory` and not excluded, with its full and its relative path.
fn contents<'a>(from: &'a Files, directory: &str, excludes: &Ignore) -> Vec<(&'a str, &'a str, &'a File)> {
    let start = directory.trim_end_matches('/').len() + 1;
    let entries =
        from.beneath(directory).map(|(path, file)| (path, path.get(start..).unwrap_or_default(), file));
    entries.filter(|(_, relative, _)| !excludes.is_excluded(relative.as_bytes())).collect()
}

struct Copier<'a> {
    op: &'a CopyOp,
    files: &'a mut Files,
    step: usize,
    owner: Option<Rc<str>>,
}

impl Copier<'_> {
    fn single(&mut self, name: &str, file: File, unpack: bool) {
        let dest = &self.op.dest;
        if unpack && is_archive(name) && (name.contains(".tar") || name.ends_with("gz")) {
            if file.cost().as_waste().is_some() {
                self.files.insert_with_parents(unpacked_marker(dest), File::new(Kind::Unmeasured, self.step));
            }
            return;
        }
        let is_tree = file.kind == Kind::Unmeasured;
        let goes_inside =
            self.op.dest_is_dir || self.files.is_directory(dest) || is_usual_directory(dest) || is_tree;
        let path = if goes_inside { child(dest, name) } else { dest.clone() };
        self.files.make_directories(super::parent(&path), self.step);
        self.put(path, file);
    }

    fn put(&mut self, path: String, file: File) {
        let is_directory = file.kind == Kind::Directory;
        let mode = self.op.chmod.as_ref().map_or(file.mode, |chmod| chmod.apply(file.mode, is_directory));
        let owner = self.owner.clone().or(file.owner.clone());
        self.files.insert(path, File { mode, owner, step: self.step, unpacked: false, ..file });
    }
}
