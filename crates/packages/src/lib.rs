//! What is known about each package manager. `lint` reads it for commands, and `explain` for files.
//!
//! A *command* is a pattern for a manager's arguments: `mod download` needs exactly these operands, `add *`
//! allows more after them, `* package` finds its word among any, and a word with a dash is an option that must
//! be there. A *sign* is the start of an option, a variable in capitals, or `./NAME` for a file of the project.
//! `--option=value` also stands for the same in two arguments.

mod table;

pub use table::MANAGERS;

type Words = &'static [&'static str];

#[derive(Debug)]
pub struct Manager {
    pub name: &'static str,
    pub programs: Words,
    pub caches: &'static [Cache],
    pub installs: &'static [Install],
    /// The commands that remove the packages that they name.
    pub removes: Words,
}

#[derive(Debug)]
pub struct Cache {
    /// The usual directories, the most common first. `~` is any user's home.
    pub places: Words,
    /// The commands that surely fill it. None for a cache of hard links, which takes no space of its own.
    pub filled_by: Words,
    /// Signs that it is off or elsewhere, or that nothing is fetched.
    pub unless: Words,
    pub emptied_by: Words,
    /// What to do in the RUN that fills it.
    pub remedy: &'static str,
    /// Whether the manager runs programs from it, so that an image which starts the manager needs it.
    pub is_read_in_place: bool,
    /// Whether a second install finds the packages installed, and fetches nothing.
    pub is_filled_once: bool,
}

/// One way to fetch a project's dependencies, or system packages.
#[derive(Debug)]
pub struct Install {
    pub commands: Words,
    /// Signs that the command fetches nothing, or works on another directory.
    pub unless: Words,
    pub needs: Needs,
    /// What to run with nothing but the manifests there, as advice quotes it.
    pub alone: &'static str,
    /// The directory of the project that it fills.
    pub output: Option<&'static str>,
    /// The commands that take development packages out of `output`.
    pub pruned_by: Words,
}

/// What an install reads from the project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// It takes the names of system packages.
    Nothing,
    /// Wildcards for the files of which one must be there, and for those that it reads too.
    Manifests(Words, Words),
    /// The file after `-r`.
    Requirements,
}

/// The options, of any manager, whose value is the next argument.
pub const OPTIONS_WITH_VALUE: Words = &[
    "-j",
    "-m",
    "-o",
    "-t",
    "-X",
    "--cache",
    "--cache-folder",
    "--include",
    "--jobs",
    "--loglevel",
    "--mutex",
    "--network-concurrency",
    "--network-timeout",
    "--omit",
    "--only",
    "--registry",
    "--repository",
    "--virtual",
    "--without",
];

/// The options, of any manager, that leave development packages out.
pub const PRODUCTION_OPTIONS: Words = &["--prod", "--omit=dev", "--only=prod", "--no-dev"];
/// Those that bring them back.
pub const DEVELOPMENT_OPTIONS: Words = &["--prod=false", "--production=false", "--include=dev"];

impl Manager {
    /// The manager that `program`, without its directory, belongs to.
    pub fn of(program: &str) -> Option<&'static Self> {
        MANAGERS.iter().find(|manager| manager.programs.contains(&program))
    }

    /// Whether a container that starts with `argv` needs `cache`.
    pub fn needs(&self, cache: &Cache, argv: &[String]) -> bool {
        let mut words = argv.iter().flat_map(|argument| argument.split([' ', '/']));
        cache.is_read_in_place && words.any(|word| self.programs.contains(&word))
    }
}

/// The cache that holds `path`, and its directory as a prefix of `path`, which has no leading slash.
pub fn cache_holding(path: &[u8]) -> Option<(&'static Manager, &'static Cache, &[u8])> {
    let in_home = path.strip_prefix(b"root/").or_else(|| {
        let rest = path.strip_prefix(b"home/")?;
        Some(&rest[rest.iter().position(|&byte| byte == b'/')? + 1..])
    });
    let directory = |place: &&str| {
        let (start, name) = match place.strip_prefix("~/") {
            Some(name) => (in_home?, name),
            None => (path, &place[1..]),
        };
        let rest = start.strip_prefix(name.as_bytes()).filter(|rest| rest.starts_with(b"/"))?;
        Some(&path[..path.len() - rest.len()])
    };
    let mut caches =
        MANAGERS.iter().flat_map(|manager| manager.caches.iter().map(move |cache| (manager, cache)));
    caches.find_map(|(manager, cache)| Some((manager, cache, cache.places.iter().find_map(directory)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caches_are_found_in_every_home_and_by_whole_names() {
        let found = |path: &'static str| cache_holding(path.as_bytes()).map(|found| (found.0.name, found.2));
        assert_eq!(found("home/app/.cache/pip/http/a"), Some(("pip", &b"home/app/.cache/pip"[..])));
        assert_eq!(found("var/lib/apt/lists/a"), Some(("apt", &b"var/lib/apt/lists"[..])));
        for live in ["root/.cache/pipx/a", "app/.cache/pip/a", "root/.cache/pypoetry/virtualenvs/a"] {
            assert_eq!(found(live), None);
        }
    }
}
