//! A directory with a store and a build context of its own, and the binary aimed at them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use overply_testkit::{BaseImage, Need, Unpacked, require};
use tempfile::TempDir;

pub const ENGINES: [&str; 3] = ["overlay", "classic", "fuse"];

/// Whether this machine can build images and unpack them with an independent tool.
pub fn can_build() -> bool {
    require(&[Need::Root, Need::BaseImage, Need::Umoci])
}

pub struct Sandbox {
    directory: TempDir,
    /// The image that `FROM base` names.
    pub base: fn() -> BaseImage,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        // Not /tmp, which is often in memory.
        let directory = tempfile::Builder::new().prefix("overply-test.").tempdir_in("/var/tmp").unwrap();
        fs::create_dir(directory.path().join("context")).unwrap();
        Self { directory, base: BaseImage::busybox, variables: Vec::new() }
    }

    /// Sets a variable, such as `OVERPLY_ENGINE`, for every later command.
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// A path beside the store and the context.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn store(&self) -> PathBuf {
        self.path("store")
    }

    /// Commands start here.
    pub fn context(&self) -> PathBuf {
        self.path("context")
    }

    /// Writes a file of the context, with its parents.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.context().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Runs a shell script in the context.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Outcome::of(Command::new("sh").args(["-ec", script]).current_dir(self.context())).succeeds().stdout
    }

    /// The binary, in a cleared environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_overply"));
        command.env_clear().current_dir(self.context()).stdin(Stdio::null());
        command.env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        command.env("HOME", self.path("home")).env("OVERPLY_STORE", self.store());
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.command().args(args))
    }

    /// `build` of `dockerfile`, with `base` defined, still without the context's path.
    pub fn build_command(&self, dockerfile: &str) -> Command {
        let file = self.path("Dockerfile");
        fs::write(&file, dockerfile).unwrap();
        let mut command = self.command();
        command.arg("build").arg("-f").arg(file);
        command.args(["--build-context", &format!("base={}", (self.base)().context())]);
        command
    }

    pub fn build(&self, dockerfile: &str, args: &[&str]) -> Outcome {
        Outcome::of(self.build_command(dockerfile).args(args).arg("."))
    }

    /// Builds to an archive, and unpacks that with umoci.
    #[track_caller]
    pub fn build_and_unpack(&self, dockerfile: &str, args: &[&str]) -> Unpacked {
        let archive = self.path("image.tar");
        let output = format!("type=oci,dest={}", archive.display());
        self.build(dockerfile, &[args, &["-o", &output]].concat()).succeeds();
        Unpacked::new(&archive)
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts an orderly failure whose message has all of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        assert!(self.code.is_some_and(|code| code != 0), "{:?}: {}{}", self.code, self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in:\n{}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in: {}", self.stdout))
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
