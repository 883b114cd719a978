//! Git repositories, served on loopback by git's own HTTP backend.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::command::stdout_of;
use crate::http::{HttpReply, HttpRequest, HttpServer};
use crate::requirement::program;

/// Any number of repositories, each made by its first commit, with the branch `main`.
pub struct GitServer {
    server: HttpServer,
    dir: TempDir,
}

impl GitServer {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    /// With `authorization`, every request must carry that header.
    pub fn start_with(authorization: Option<&'static str>) -> Self {
        let dir = tempfile::tempdir().expect("create the repositories' directory");
        let root = dir.path().to_owned();
        let server = HttpServer::start(move |request| match authorization {
            Some(_) if request.header("authorization") != authorization => {
                HttpReply::new(401, "").header("WWW-Authenticate", "Basic realm=\"git\"")
            }
            _ => run_backend(&root, request),
        });
        Self { server, dir }
    }

    pub fn url(&self, repository: &str) -> String {
        self.server.url(&format!("/{repository}.git"))
    }

    /// The repository's working tree.
    pub fn path(&self, repository: &str) -> PathBuf {
        self.dir.path().join(format!("{repository}.git"))
    }

    /// Runs git in the repository, and returns its trimmed output.
    #[track_caller]
    pub fn git(&self, repository: &str, args: &[&str]) -> String {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
        stdout_of(isolated_git().current_dir(self.path(repository)).args(identity).args(args)).trim().into()
    }

    /// Writes `files`, commits everything and returns the commit's ID.
    pub fn commit(&self, repository: &str, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            let path = self.path(repository).join(name);
            fs::create_dir_all(path.parent().expect("a parent")).expect("create a directory");
            fs::write(path, content).expect("write a file");
        }
        if !self.path(repository).join(".git").exists() {
            self.git(repository, &["init", "-q", "-b", "main"]);
        }
        self.git(repository, &["add", "-A"]);
        self.git(repository, &["commit", "-qm", "Change files"]);
        self.git(repository, &["rev-parse", "HEAD"])
    }
}

fn isolated_git() -> Command {
    let mut git = Command::new(program("git"));
    git.env_clear().env("PATH", "/usr/bin:/bin").env("GIT_CONFIG_NOSYSTEM", "1");
    git
}

fn run_backend(root: &Path, request: &HttpRequest) -> HttpReply {
    let header = |name| request.header(name).unwrap_or_default();
    let mut child = isolated_git()
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", &request.method),
            ("PATH_INFO", request.path()),
            ("QUERY_STRING", request.target.split_once('?').unwrap_or_default().1),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("start git http-backend");
    // The backend may answer without reading.
    drop(child.stdin.take().expect("a pipe").write_all(&request.body));
    let output = child.wait_with_output().expect("wait for git http-backend").stdout;
    let end = output.windows(4).position(|four| four == b"\r\n\r\n").expect("CGI headers");
    let head = String::from_utf8_lossy(&output[..end]);
    let status = head.strip_prefix("Status: ").and_then(|rest| rest.get(..3)?.parse().ok()).unwrap_or(200);
    let content_type =
        head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap_or("text/plain");
    HttpReply::new(status, &output[end + 4..]).header("Content-Type", content_type)
}
