//! One Dockerfile and one context through both builders.

use std::fmt::Write;
use std::fs;

use overply_testkit::{BaseImage, Docker, Need, Unpacked, require};
use serde_json::{Map, Value};

use crate::sandbox::{Outcome, Sandbox, can_build};

/// Docker's daemon adds the first two for its own use, and the third matters on Windows only.
const BUILDERS_OWN_SETTINGS: [&str; 3] = ["Hostname", "Image", "ArgsEscaped"];

pub struct Comparison {
    docker: Docker,
    pub sandbox: Sandbox,
    /// Every difference so far, so that one run shows them all.
    report: String,
}

impl Comparison {
    /// Both builders know `base`. `None` if this machine cannot run them.
    pub fn start() -> Option<Self> {
        if !can_build() || !require(&[Need::Docker]) {
            return None;
        }
        let docker = Docker::start();
        docker.load(&BaseImage::busybox().archive());
        Some(Self { docker, sandbox: Sandbox::new(), report: String::new() })
    }

    /// Both build `dockerfile` and keep it as `name`; the files and the configuration must be the same.
    pub fn expect_same(&mut self, name: &str, dockerfile: &str, args: &[&str]) {
        let args = [args, &["-t", name]].concat();
        let built = self.docker_build(dockerfile, &args);
        if built.code != Some(0) {
            return self.note(name, &format!("Docker does not build it:\n{}", built.stderr));
        }
        let expected = self.docker.unpack(name);

        let built = self.sandbox.build(dockerfile, &args);
        if built.code != Some(0) {
            return self.note(name, &format!("only Docker builds it:\n{}", built.stderr));
        }
        let archive = self.sandbox.path("image.tar");
        Outcome::of(self.sandbox.command().args(["save", name, "-o"]).arg(&archive)).succeeds();
        let found = Unpacked::new(&archive);

        self.note(name, &found.listing().differences(&expected.listing()));
        let (found, expected) = (settings(&found.config), settings(&expected.config));
        if found != expected {
            self.note(name, &format!("  found    {found}\n  expected {expected}\n"));
        }
    }

    /// Docker refuses these instructions for `reason`, so Overply must too, and name `culprit`.
    pub fn expect_refused(&mut self, instructions: &str, reason: &str, culprit: &str) {
        let dockerfile = format!("FROM base\n{instructions}\n");
        for (builder, built, expected) in [
            ("Docker", self.docker_build(&dockerfile, &[]), reason),
            ("Overply", self.sandbox.build(&dockerfile, &[]), culprit),
        ] {
            // Both quote the instructions, which would satisfy any search for a path in them.
            let message = instructions.lines().fold(built.stderr, |text, line| text.replace(line, ""));
            if built.code != Some(1) || !message.contains(expected) {
                let code = built.code;
                self.note(
                    instructions,
                    &format!("{builder} ends with {code:?}, not {expected:?}:\n{message}"),
                );
            }
        }
    }

    #[track_caller]
    pub fn assert_no_differences(self) {
        assert!(self.report.is_empty(), "Overply (found) differs from Docker (expected):\n{}", self.report);
    }

    fn docker_build(&self, dockerfile: &str, args: &[&str]) -> Outcome {
        let file = self.sandbox.path("Dockerfile");
        fs::write(&file, dockerfile).unwrap();
        let mut docker = self.docker.command();
        docker.args(["build", "--network=host", "--quiet", "-f"]).arg(file).args(args);
        Outcome::of(docker.arg(self.sandbox.context()))
    }

    fn note(&mut self, case: &str, differences: &str) {
        if !differences.is_empty() {
            writeln!(self.report, "== {case}\n{differences}").unwrap();
        }
    }
}

/// What a runtime reads from an image's configuration. An empty value means the same as a missing one.
fn settings(image: &Value) -> Value {
    let mut settings = image["config"].as_object().cloned().unwrap_or_default();
    settings.extend(["architecture", "os", "author"].map(|key| (key.to_owned(), image[key].clone())));
    settings.retain(|key, value| !BUILDERS_OWN_SETTINGS.contains(&key.as_str()) && !is_empty(key, value));
    Value::Object(settings)
}

fn is_empty(key: &str, value: &Value) -> bool {
    matches!(value, Value::Null | Value::Bool(false))
        || value.as_str().is_some_and(|text| text.is_empty() || (key == "WorkingDir" && text == "/"))
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}
