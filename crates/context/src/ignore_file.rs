//! Finding the ignore rules that apply to a build.

use std::io;
use std::path::{Path, PathBuf};

use overply_dockerfile::limits::read_limited;
use overply_dockerfile::{Ignore, IgnoreError};

#[derive(Debug, thiserror::Error)]
pub enum IgnoreFileError {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{}: {source}", path.display())]
    Invalid { path: PathBuf, source: IgnoreError },
}

#[derive(Clone, Debug, Default)]
pub struct IgnoreFile {
    /// `None` if there is no such file, and so no rule.
    pub path: Option<PathBuf>,
    pub rules: Ignore,
}

impl IgnoreFile {
    /// `DOCKERFILE.dockerignore` if there is one, else the context's `.dockerignore`, else its
    /// `.containerignore` for a `Containerfile`.
    pub fn find(context: &Path, dockerfile: Option<&Path>) -> Result<Self, IgnoreFileError> {
        let is_containerfile =
            dockerfile.and_then(Path::file_name).is_some_and(|name| name == "Containerfile");
        let candidates = [
            dockerfile.map(|dockerfile| dockerfile.with_added_extension("dockerignore")),
            Some(context.join(".dockerignore")),
            is_containerfile.then(|| context.join(".containerignore")),
        ];
        for path in candidates.into_iter().flatten() {
            match crate::build_file::open_build_file(context, &path).and_then(read_limited) {
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
                Err(source) => return Err(IgnoreFileError::Unreadable { path, source }),
                Ok(bytes) => {
                    return match Ignore::parse(&bytes) {
                        Ok(rules) => Ok(Self { path: Some(path), rules }),
                        Err(source) => Err(IgnoreFileError::Invalid { path, source }),
                    };
                }
            }
        }
        Ok(Self::default())
    }

    /// Names the rule that excludes `path`, if one does.
    pub fn why_excluded(&self, path: &[u8]) -> Option<String> {
        let rule = self.rules.deciding_rule(path).filter(|rule| !rule.is_exception)?;
        Some(format!("line {} of {} excludes it: {}", rule.line, self.path.as_ref()?.display(), rule.text))
    }
}
