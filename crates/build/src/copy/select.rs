//! Which files a source of COPY stands for.

use std::sync::Arc;

use overply_dockerfile::{Ignore, Verdict, Wildcard, has_wildcard};
use overply_tree::{Directory, Node, Tree, TreePath};

use crate::sources::Files;
use crate::{BuildError, Result};

/// One thing to copy.
pub(crate) struct Item {
    /// A directory, which gives its contents, or anything else, under the name that it gets in a directory.
    pub node: Arc<Node>,
    /// Extract it if it is an archive.
    pub unpack: bool,
}

pub(crate) struct Selector<'a> {
    pub files: &'a Files,
    pub tree: &'a Tree,
    pub excludes: &'a Ignore,
}

impl Selector<'_> {
    /// The matches of `path`, in order. Symlinks among them are followed inside the tree.
    pub fn select(&self, path: &str) -> Result<Vec<Arc<Node>>> {
        let mut nodes = Vec::new();
        for path in self.expand(path)? {
            let node = Node { name: path.name().into(), ..(**self.follow(&path)?).clone() };
            if node.entry.is_directory() {
                nodes.push(self.without_excludes(node)?);
            } else if !self.excludes.is_excluded(&node.name) {
                nodes.push(Arc::new(node));
            }
        }
        Ok(nodes)
    }

    /// For `--parents`: the directory `root`, with nothing but the matches of `path` and their ancestors.
    pub fn select_with_parents(&self, root: &str, path: &str) -> Result<Vec<Arc<Node>>> {
        let pattern = path.strip_prefix(root).unwrap_or(path).trim_start_matches('/');
        if pattern.is_empty() {
            return self.select(root);
        }
        let wanted = Ignore::from_patterns(["*", &format!("!{pattern}")])?;
        let mut nodes = Vec::new();
        for root in self.expand(root)? {
            let mut node = (**self.follow(&root)?).clone();
            node.contents = filter(&node.contents, &TreePath::root(), &wanted)?;
            if !node.contents.children()?.is_empty() {
                nodes.push(self.without_excludes(node)?);
            }
        }
        if nodes.is_empty() && !has_wildcard(path) {
            return Err(self.files.not_found(TreePath::new(path)));
        }
        Ok(nodes)
    }

    pub fn follow(&self, path: &TreePath) -> Result<&Arc<Node>> {
        self.tree.get(&self.tree.resolve(path)?)?.ok_or_else(|| self.files.not_found(path.clone()))
    }

    /// As in BuildKit, the search follows no symlink once it has met a wildcard.
    fn expand(&self, path: &str) -> Result<Vec<TreePath>> {
        let names: Vec<&str> = path.split('/').collect();
        let (literal, patterns) = names.split_at(names.iter().take_while(|name| !has_wildcard(name)).count());
        let start = TreePath::new(literal.join("/"));
        if patterns.is_empty() {
            return Ok(vec![start]);
        }
        let start = self.tree.resolve(&start)?;
        let mut matches: Vec<_> = self.tree.get(&start)?.map(|node| (start, node)).into_iter().collect();
        for pattern in patterns {
            let invalid = |cause| BuildError::Refused(format!("`{path}` is not a valid wildcard: {cause}"));
            let wildcard = Wildcard::new(pattern).map_err(invalid)?;
            for (directory, node) in std::mem::take(&mut matches) {
                let children = node.contents.children()?.iter().filter(|child| wildcard.matches(&child.name));
                matches.extend(children.map(|child| (directory.join(&child.name), child)));
            }
        }
        Ok(matches.into_iter().map(|(path, _)| path).collect())
    }

    fn without_excludes(&self, mut directory: Node) -> Result<Arc<Node>> {
        if !self.excludes.is_empty() {
            directory.contents = filter(&directory.contents, &TreePath::root(), self.excludes)?;
        }
        Ok(Arc::new(directory))
    }
}

fn filter(directory: &Directory, path: &TreePath, rules: &Ignore) -> Result<Directory> {
    let mut kept = Vec::new();
    for child in directory.children()? {
        let path = path.join(&child.name);
        match rules.verdict(path.as_bytes()) {
            Verdict::Excluded => {}
            verdict if child.entry.is_directory() => {
                let contents = filter(&child.contents, &path, rules)?;
                if verdict == Verdict::Included || !contents.children()?.is_empty() {
                    kept.push(Arc::new(Node { contents, ..(**child).clone() }));
                }
            }
            Verdict::Included => kept.push(child.clone()),
            Verdict::ExcludedUnlessRescued => {}
        }
    }
    Ok(Directory::new(kept))
}
