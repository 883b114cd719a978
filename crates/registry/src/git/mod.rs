//! Checking out a git repository, for ADD and for remote contexts.

mod command;
mod login;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use self::command::Git;
pub use self::login::GitSecret;
use crate::error::{Error, Result};

/// What to take from a repository.
#[derive(Clone, Copy, Default)]
pub struct GitSource<'a> {
    /// A git, HTTP(S) or SSH address.
    pub remote: &'a str,
    /// A branch, a tag, a full ref or a full commit ID; `None` is the remote's HEAD.
    pub reference: Option<&'a str>,
    /// Take only this directory's contents, and never `.git`.
    pub subdir: Option<&'a str>,
    /// How the ID of the commit, or of its annotated tag, must start.
    pub checksum: Option<&'a str>,
    pub keep_git_dir: bool,
    pub submodules: bool,
    pub secret: Option<GitSecret<'a>>,
    /// The socket of an SSH agent to use in place of the user's.
    pub agent: Option<&'a Path>,
}

/// Where a reference leads on the remote.
struct Tip {
    /// A full ref, `HEAD` or the commit itself.
    name: String,
    commit: String,
}

impl GitSource<'_> {
    /// The ID of the commit that `checkout` would give now, without fetching it.
    pub fn commit(&self) -> Result<String> {
        Ok(self.find_tip(&Git::new(self.remote, self.secret, self.agent)?)?.commit)
    }

    /// Fails unless the remote lets us read it. [`GitSource::commit`] does not ask it about a full commit ID.
    pub fn check_access(&self) -> Result<()> {
        let git = Git::new(self.remote, self.secret, self.agent)?;
        git.run(Path::new("/"), &["ls-remote", "--", &git.remote, "HEAD"]).map(drop)
    }

    /// Fills the empty directory `dest`, and returns the commit's ID.
    pub fn checkout(&self, dest: &Path) -> Result<String> {
        let git = Git::new(self.remote, self.secret, self.agent)?;
        let tip = self.find_tip(&git)?;
        match self.subdir.filter(|subdir| !subdir.is_empty()) {
            None => {
                self.fetch(&git, &tip, dest)?;
                tidy(dest, self.keep_git_dir)?;
            }
            Some(subdir) => {
                let whole = tempfile::tempdir_in(dest).map_err(Error::file(dest))?;
                self.fetch(&git, &tip, whole.path())?;
                tidy(whole.path(), false)?;
                let mut inner = whole.path().to_owned();
                for component in Path::new(subdir).components() {
                    inner.push(component);
                    let is_real_dir = inner.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
                    if !(matches!(component, Component::Normal(_)) && is_real_dir) {
                        return Err(git.failure(&format!("it has no directory {subdir:?}")));
                    }
                }
                for entry in fs::read_dir(&inner).map_err(Error::file(&inner))? {
                    let entry = entry.map_err(Error::file(&inner))?;
                    fs::rename(entry.path(), dest.join(entry.file_name()))
                        .map_err(Error::file(&entry.path()))?;
                }
            }
        }
        Ok(tip.commit)
    }

    /// When `commit` was committed, in seconds since 1970. It is fetched into the empty directory `scratch`.
    pub fn commit_time(&self, commit: &str, scratch: &Path) -> Result<i64> {
        let git = Git::new(self.remote, self.secret, self.agent)?;
        Self { submodules: false, ..*self }.fetch(&git, &self.find_tip(&git)?, scratch)?;
        let seconds =
            git.run(scratch, &["log", "-1", "--no-show-signature", "--format=%ct", commit, "--"])?;
        seconds.trim().parse().map_err(|_| git.failure(&format!("the commit {commit} has no time")))
    }

    fn find_tip(&self, git: &Git) -> Result<Tip> {
        let wanted = self.reference.unwrap_or("HEAD");
        let (tip, object) = if is_object_id(wanted) {
            (Tip { name: wanted.into(), commit: wanted.into() }, wanted.to_owned())
        } else {
            let peeled = |name: &str| format!("{name}^{{}}");
            let listing =
                git.run(Path::new("/"), &["ls-remote", "--", &git.remote, wanted, &peeled(wanted)])?;
            let lookup = |name: &str| {
                let mut lines = listing.lines().filter_map(|line| line.split_once('\t'));
                lines.find(|(id, listed)| *listed == name && is_object_id(id)).map(|(id, _)| id.to_owned())
            };
            let mut names =
                ["", "refs/", "refs/heads/", "refs/tags/"].map(|dir| format!("{dir}{wanted}")).into_iter();
            let (object, name) = names.find_map(|name| Some((lookup(&name)?, name))).ok_or_else(|| {
                git.failure(&format!("it has no branch or tag {wanted:?} (a commit needs its full ID)"))
            })?;
            (Tip { commit: lookup(&peeled(&name)).unwrap_or_else(|| object.clone()), name }, object)
        };
        match self.checksum {
            Some(start) if !tip.commit.starts_with(start) && !object.starts_with(start) => {
                Err(git.failure(&format!("expected the checksum {start}, but the commit is {}", tip.commit)))
            }
            _ => Ok(tip),
        }
    }

    fn fetch(&self, git: &Git, tip: &Tip, dir: &Path) -> Result<()> {
        let format = if tip.commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        git.run(dir, &["init", "--quiet", "--initial-branch=master", format])?;
        git.run(dir, &["remote", "add", "--", "origin", &git.remote])?;
        let refspec =
            if tip.name.starts_with("refs/") { format!("+{0}:{0}", tip.name) } else { tip.name.clone() };
        let fetch =
            ["fetch", "--quiet", "--update-head-ok", "--no-recurse-submodules", "--no-write-fetch-head"];
        let shallow =
            git.run(dir, &[&fetch[..], &["--depth=1", "--no-tags", "--", "origin", &refspec]].concat());
        let checkout = || git.run(dir, &["checkout", "--quiet", "--force", "--detach", &tip.commit]);
        if shallow.and_then(|_| checkout()).is_err() {
            // Plain file servers and old daemons serve no single commit, and the branch may have moved on.
            let all = ["--tags", "--", "origin", "+refs/heads/*:refs/remotes/origin/*"];
            let deepen = dir.join(".git/shallow").exists().then_some("--unshallow");
            let named = (tip.name != tip.commit).then_some(refspec.as_str());
            git.run(dir, &[&fetch[..], deepen.as_slice(), &all, named.as_slice()].concat())?;
            checkout()?;
        }
        if self.submodules && dir.join(".gitmodules").exists() {
            let update = ["submodule", "update", "--quiet", "--init", "--recursive", "--checkout"];
            git.run(dir, &[&update[..], &["--depth=1"]].concat()).or_else(|_| git.run(dir, &update))?;
        }
        Ok(())
    }
}

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Drops git's own files unless they are wanted, and undoes the caller's umask.
fn tidy(root: &Path, keep_git_dir: bool) -> Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let mut visit = || {
            let metadata = path.symlink_metadata()?;
            if path.ends_with(".git") && path != root && !keep_git_dir {
                return if metadata.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            }
            if metadata.is_symlink() {
                return Ok(());
            }
            if metadata.is_dir() {
                for entry in fs::read_dir(&path)? {
                    pending.push(entry?.path());
                }
            }
            let owner = metadata.permissions().mode() & 0o700;
            let readers = (owner & 0o500) >> 3 | (owner & 0o500) >> 6;
            fs::set_permissions(&path, Permissions::from_mode(owner | readers))
        };
        visit().map_err(Error::file(&path))?;
    }
    Ok(())
}
