//! What well-known tools install, download and unpack.

use overply_dockerfile::path;

use super::{Call, Session, child};

const ARCHIVES: [&str; 13] = [
    ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tar.zst", ".zip", ".7z", ".deb",
    ".rpm", ".war",
];

pub(super) fn is_archive(name: &str) -> bool {
    ARCHIVES.iter().any(|extension| name.ends_with(extension))
}

/// The entry that stands for unknown files put into `directory`.
pub(super) fn unpacked_marker(directory: &str) -> String {
    child(directory, "(unpacked)")
}

/// A command that fetches a project's dependencies, or system packages.
pub(crate) struct Install {
    pub tool: &'static str,
    /// The files that it needs from the project, the first of them always. Empty for system packages.
    pub manifests: Vec<String>,
    /// The directory that it fills.
    pub output: Option<&'static str>,
}

pub(crate) fn installation(call: &Call) -> Option<Install> {
    let install = |tool, manifests: &[&str], output| {
        Some(Install { tool, manifests: manifests.iter().map(|name| (*name).to_owned()).collect(), output })
    };
    let modules = Some("node_modules");
    match (call.tool(), call.subcommand().as_slice()) {
        _ if call.has("g", "global") || call.has("", "version") => None,
        ("npm", ["ci" | "install" | "i"]) => install("npm", &["package.json", "package-lock.json"], modules),
        ("yarn", [] | ["install"]) => install("yarn", &["package.json", "yarn.lock"], modules),
        ("pnpm", ["install" | "i"]) => install("pnpm", &["package.json", "pnpm-lock.yaml"], modules),
        ("composer", ["install"]) => install("composer", &["composer.json", "composer.lock"], Some("vendor")),
        ("bundle", [] | ["install"]) => install("bundle", &["Gemfile", "Gemfile.lock"], None),
        ("go", ["mod", "download"]) => install("go", &["go.mod", "go.sum"], None),
        ("pipenv", ["install" | "sync"]) => install("pipenv", &["Pipfile", "Pipfile.lock"], None),
        ("poetry", ["install"]) if call.has("", "no-root") => {
            install("poetry", &["pyproject.toml", "poetry.lock"], None)
        }
        ("pip", ["install", rest @ ..]) if !rest.contains(&".") => {
            install("pip", &[call.value('r', "requirement")?], None)
        }
        ("apt-get" | "apt" | "dnf" | "yum" | "microdnf", ["install", rest @ ..])
        | ("apk", ["add", rest @ ..])
            if !rest.iter().any(|package| package.contains(['/', '\0']) || is_archive(package)) =>
        {
            install("system", &[], None)
        }
        _ => None,
    }
}

impl Call {
    /// The program, with every spelling of pip as `pip`.
    pub fn tool(&self) -> &str {
        let is_pip = self.program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "pip";
        if is_pip || self.runs_module("pip") { "pip" } else { &self.program }
    }

    /// The operands of a package manager.
    pub fn subcommand(&self) -> Vec<&str> {
        self.operands(&["-m", "-o", "-j", "--jobs", "--omit", "--only", "--without", "--virtual"])
    }

    fn runs_module(&self, module: &str) -> bool {
        self.program.starts_with("python") && self.value('m', "module") == Some(module)
    }
}

impl Session<'_> {
    pub(super) fn use_tool(&mut self, call: &Call) {
        let operands = call.operands(&["-m", "-b", "--branch", "--depth", "-d", "-p"]);
        let url_name = operands.iter().find(|arg| arg.contains("://")).map(|url| path::file_name(url));
        let saved_as = |name: Option<&str>| name.and_then(|name| call.path(name));
        let tree = match (call.program.as_str(), operands.as_slice()) {
            ("wget", _) => {
                let directory = call.value('P', "directory-prefix").unwrap_or(".");
                let default = url_name.map(|name| child(directory, name));
                let path = saved_as(call.value('O', "output-document").or(default.as_deref()));
                return path.into_iter().for_each(|path| self.download(path));
            }
            ("curl", _) => {
                let path =
                    saved_as(call.value('o', "output").or(url_name.filter(|_| call.has("O", "remote-name"))));
                return path.into_iter().for_each(|path| self.download(path));
            }
            ("tar", _) if extracts(call) => return self.unpack(call, call.value('C', "directory")),
            ("unzip", _) => return self.unpack(call, call.value('d', "")),
            ("git", ["clone", _, directory]) => saved_as(Some(directory)),
            ("git", ["clone", url]) => saved_as(Some(path::file_name(url).trim_end_matches(".git"))),
            ("virtualenv", [directory]) => saved_as(Some(directory)),
            (_, [directory]) if call.runs_module("venv") => saved_as(Some(directory)),
            _ => saved_as(installation(call).and_then(|install| install.output)),
        };
        if let Some(tree) = tree {
            self.produce(unpacked_marker(&tree));
        }
    }

    fn unpack(&mut self, call: &Call, directory: Option<&str>) {
        let mut is_large = false;
        for path in call.args.iter().filter_map(|arg| call.path(arg.strip_prefix("--file=").unwrap_or(arg))) {
            if let Some(file) = self.files.get_mut(&path).filter(|file| file.kind != super::Kind::Directory) {
                file.unpacked = true;
                is_large |= file.cost().as_waste().is_some();
            }
        }
        if let Some(directory) = directory.and_then(|directory| call.path(directory)).filter(|_| is_large) {
            self.produce(unpacked_marker(&directory));
        }
    }
}

fn extracts(tar: &Call) -> bool {
    tar.has("x", "extract")
        || tar.args.first().is_some_and(|first| !first.starts_with('-') && first.contains('x'))
}
