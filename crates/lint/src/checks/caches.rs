//! Package managers' caches that stay in a layer.

use overply_plan::{Mount, RunOp};

use crate::follow::{Call, Trace};
use crate::{Finding, Level, Rule};

struct Manager {
    tools: &'static [&'static str],
    /// The subcommands that fill the cache.
    filled_by: &'static [&'static str],
    cache: &'static str,
    /// Options or variables that turn the cache off or put it elsewhere.
    settings: &'static [&'static str],
    /// The subcommands that empty it.
    emptied_by: &'static [&'static str],
    remedy: &'static str,
}

const MANAGERS: [Manager; 6] = [
    Manager {
        tools: &["apt-get", "apt"],
        filled_by: &["update"],
        cache: "/var/lib/apt/lists",
        settings: &[],
        emptied_by: &["dist-clean", "distclean"],
        remedy: "end this RUN with `rm -rf /var/lib/apt/lists/*`",
    },
    Manager {
        tools: &["apk"],
        filled_by: &["add", "update", "upgrade"],
        cache: "/var/cache/apk",
        settings: &["--no-cache"],
        emptied_by: &["cache"],
        remedy: "use `apk add --no-cache`, without `apk update`",
    },
    Manager {
        tools: &["dnf", "yum", "microdnf"],
        filled_by: &["install", "update", "upgrade"],
        cache: "/var/cache",
        settings: &[],
        emptied_by: &["clean"],
        remedy: "end this RUN with the package manager's `clean all`",
    },
    Manager {
        tools: &["pip"],
        filled_by: &["install"],
        cache: "~/.cache/pip",
        settings: &["--no-cache", "--cache-dir", "--no-index", "PIP_NO_CACHE_DIR", "PIP_CACHE_DIR"],
        emptied_by: &["cache", "config"],
        remedy: "use `pip install --no-cache-dir`",
    },
    Manager {
        tools: &["npm"],
        filled_by: &["ci", "install", "i"],
        cache: "~/.npm",
        settings: &["--cache", "NPM_CONFIG_CACHE", "npm_config_cache"],
        emptied_by: &["cache", "config"],
        remedy: "end this RUN with `npm cache clean --force`",
    },
    Manager {
        tools: &["conda", "mamba", "micromamba"],
        filled_by: &["install", "create", "update"],
        cache: "the pkgs directory",
        settings: &["CONDA_PKGS_DIRS"],
        emptied_by: &["clean"],
        remedy: "end this RUN with `conda clean --all --yes`",
    },
];

impl Manager {
    fn runs(&self, call: &Call, subcommands: &[&str]) -> bool {
        self.tools.contains(&call.tool())
            && call.subcommand().first().is_some_and(|first| subcommands.contains(first))
    }

    fn is_configured(&self, call: &Call, trace: &Trace) -> bool {
        self.settings.iter().any(|setting| {
            trace.variables.contains_key(*setting)
                || call.written.iter().any(|word| word.starts_with(setting))
        })
    }

    /// Whether a path, as written, may be the cache, a part of it or a directory above it.
    fn is_named_by(&self, text: &str) -> bool {
        let stem = text
            .trim_matches(['"', '\''])
            .split(['*', '{', '?'])
            .next()
            .unwrap_or_default()
            .trim_end_matches('/');
        match self.cache.strip_prefix("~/") {
            Some(in_home) => text.contains(in_home.split('/').next().unwrap_or_default()) || stem == "/root",
            None if self.cache.starts_with('/') => {
                stem.starts_with(self.cache) || (stem.len() > 1 && self.cache.starts_with(stem))
            }
            None => text.contains("pkgs"),
        }
    }

    fn is_emptied_by(&self, call: &Call) -> bool {
        let removes = matches!(call.program.as_str(), "rm" | "find");
        self.runs(call, self.emptied_by)
            || (removes && call.written.iter().chain(&call.args).any(|arg| self.is_named_by(arg)))
    }

    fn is_mounted(&self, mount: &Mount) -> bool {
        match mount {
            Mount::Cache(cache) => self.is_named_by(&cache.target),
            Mount::Tmpfs(tmpfs) => self.is_named_by(&tmpfs.target),
            _ => false,
        }
    }
}

pub(crate) fn package_caches(trace: &Trace, run: &RunOp) -> Vec<Finding> {
    let finding = |manager: &Manager| {
        let fills =
            |call: &Call| manager.runs(call, manager.filled_by) && !manager.is_configured(call, trace);
        let (call, later) = trace.calls[trace.calls.iter().rposition(fills)?..].split_first()?;
        if later.iter().any(|call| manager.is_emptied_by(call))
            || run.mounts.iter().any(|mount| manager.is_mounted(mount))
        {
            return None;
        }
        let message = format!(
            "{}{} leaves its cache in the image, in {}",
            call.tool(),
            call.place.in_script(),
            manager.cache
        );
        let help = format!("{}, or mount the cache with `RUN --mount=type=cache`", manager.remedy);
        Some(Finding::new(Rule::PackageCache, Level::Note, call.place.span, message, help))
    };
    MANAGERS.iter().filter_map(finding).collect()
}
