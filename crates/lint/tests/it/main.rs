//! Lint against a real directory.
#![allow(clippy::unwrap_used, clippy::panic)]

mod fixes;
mod packages;
mod reports;
mod rules;
mod summary;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use overply_context::{Context, ContextOptions, IgnoreFile};
use overply_image::Platform;
use overply_lint::{Finding, lint};
use overply_plan::Options;
use tempfile::TempDir;

struct Project(TempDir);

impl Project {
    /// `src` has 200 files of 10,000 bytes, half of them in `src/lib`.
    fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        for index in 0..100 {
            project.sized(&format!("src/{index}.rs"), 10_000).sized(&format!("src/lib/{index}.rs"), 10_000);
        }
        project.sized("data.csv", 2_000_000).sized("sdk.tar.gz", 3_000_000).sized("small/a", 10);
        project.file("package.json", "{}");
        project
    }

    fn file(&self, path: &str, text: &str) -> &Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::set_permissions(path.parent().unwrap(), Permissions::from_mode(0o755)).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
        self
    }

    fn sized(&self, path: &str, size: u64) -> &Self {
        self.file(path, "");
        File::options().write(true).open(self.0.path().join(path)).unwrap().set_len(size).unwrap();
        self
    }

    fn context(&self) -> Context {
        let ignore = IgnoreFile::find(self.0.path(), None).unwrap().rules;
        Context::open(self.0.path(), ContextOptions { ignore, ..ContextOptions::default() }).unwrap()
    }

    fn lint(&self, source: &str) -> Vec<Finding> {
        lint(source, &self.context(), &options()).unwrap()
    }

    /// `LEVEL RULE [MARKED TEXT] MESSAGE` for each finding about `FROM base` and `body`.
    fn describe(&self, body: &str) -> Vec<String> {
        let source = format!("FROM base\n{body}\n");
        let describe = |finding: Finding| {
            let marked = &source[finding.span.range()];
            format!("{} {} [{marked}] {}", finding.level.name(), finding.rule.name(), finding.message)
        };
        self.lint(&source).into_iter().map(describe).collect()
    }
}

fn options() -> Options {
    Options::new(Platform::host())
}
