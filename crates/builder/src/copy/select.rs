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
    /// The directories in it that were not chosen, and only lead to something that was.
    pub implied: Vec<TreePath>,
}

impl Item {
    pub fn new(node: Node) -> Self {
        Self { node: Arc::new(node), unpack: false, implied: Vec::new() }
    }

    fn filter(&mut self, rules: &Ignore) -> Result<()> {
        let contents = filter(&self.node.contents, &TreePath::root(), rules, &mut self.implied)?;
        Arc::make_mut(&mut self.node).contents = contents;
        Ok(())
    }
}

pub(crate) struct Selector<'a> {
    pub files: &'a Files,
    pub tree: &'a Tree,
    pub excludes: &'a Ignore,
}

impl Selector<'_> {
    /// The matches of `path`, in order. Symlinks among them are followed inside the tree.
    pub fn select(&self, path: &str) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for path in self.expand(path)? {
            let item = Item::new(Node { name: path.name().into(), ..(**self.follow(&path)?).clone() });
            if item.node.entry.is_directory() {
                items.push(self.without_excludes(item)?);
            } else if !self.excludes.is_excluded(&item.node.name) {
                items.push(item);
            }
        }
        Ok(items)
    }

    /// For `--parents`: the directory `root`, with nothing but the matches of `path` and their ancestors.
    pub fn select_with_parents(&self, root: &str, path: &str) -> Result<Vec<Item>> {
        let pattern = path.strip_prefix(root).unwrap_or(path).trim_start_matches('/');
        if pattern.is_empty() {
            return self.select(root);
        }
        let wanted = Ignore::from_patterns(["*", &format!("!{pattern}")])?;
        let mut items = Vec::new();
        for root in self.expand(root)? {
            let mut item = Item::new((**self.follow(&root)?).clone());
            item.filter(&wanted)?;
            if item.node.contents.children()?.is_empty() && !has_wildcard(path) {
                return Err(self.files.not_found(TreePath::new(path)));
            }
            if item.node.entry.is_directory() {
                items.push(self.without_excludes(item)?);
            }
        }
        Ok(items)
    }

    pub fn follow(&self, path: &TreePath) -> Result<&Arc<Node>> {
        self.tree.get(&self.tree.resolve(path)?)?.ok_or_else(|| self.files.not_found(path.clone()))
    }

    /// As in BuildKit, what precedes the first wildcard must exist, and no symlink after it is followed.
    fn expand(&self, path: &str) -> Result<Vec<TreePath>> {
        let names: Vec<&str> = path.split('/').collect();
        let (literal, patterns) = names.split_at(names.iter().take_while(|name| !has_wildcard(name)).count());
        let start = TreePath::new(literal.join("/"));
        if patterns.is_empty() {
            return Ok(vec![start]);
        }
        let mut matches = vec![(self.tree.resolve(&start)?, self.follow(&start)?)];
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

    fn without_excludes(&self, mut directory: Item) -> Result<Item> {
        if !self.excludes.is_empty() {
            directory.filter(self.excludes)?;
        }
        Ok(directory)
    }
}

fn filter(
    directory: &Directory,
    path: &TreePath,
    rules: &Ignore,
    implied: &mut Vec<TreePath>,
) -> Result<Directory> {
    let mut kept = Vec::new();
    for child in directory.children()? {
        let path = path.join(&child.name);
        match rules.verdict(path.as_bytes()) {
            Verdict::Excluded => {}
            verdict if child.entry.is_directory() => {
                let contents = filter(&child.contents, &path, rules, implied)?;
                if verdict == Verdict::Included || !contents.children()?.is_empty() {
                    implied.extend((verdict != Verdict::Included).then_some(path));
                    kept.push(Arc::new(Node { contents, ..(**child).clone() }));
                }
            }
            Verdict::Included => kept.push(child.clone()),
            Verdict::ExcludedUnlessRescued => {}
        }
    }
    Ok(Directory::new(kept))
}
