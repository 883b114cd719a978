//! The package managers.

use crate::Needs::{Manifests, Nothing, Requirements};
use crate::{Cache, Install, Manager};

const MANAGER: Manager = Manager { name: "", programs: &[], caches: &[], installs: &[], removes: &[] };
const CACHE: Cache = Cache {
    places: &[],
    filled_by: &[],
    unless: &[],
    emptied_by: &[],
    remedy: "",
    is_read_in_place: false,
    is_filled_once: false,
};
const INSTALL: Install =
    Install { commands: &[], unless: &[], needs: Nothing, alone: "", output: None, pruned_by: &[] };
const NODE_INSTALL: Install = Install {
    unless: &["-g", "--global", "--location", "--prefix", "--cwd", "--dir", "-C", "--package-lock-only"],
    output: Some("node_modules"),
    pruned_by: &["prune"],
    ..INSTALL
};

pub static MANAGERS: &[Manager] = &[
    Manager {
        name: "apt",
        programs: &["apt-get", "apt"],
        caches: &[
            Cache {
                places: &["/var/lib/apt/lists"],
                filled_by: &["update"],
                emptied_by: &["dist-clean", "distclean"],
                remedy: "end with `rm -rf /var/lib/apt/lists/*`",
                ..CACHE
            },
            // Debian's and Ubuntu's images empty it by themselves.
            Cache { places: &["/var/cache/apt"], remedy: "end with `apt-get clean`", ..CACHE },
        ],
        installs: &[Install { commands: &["install *"], ..INSTALL }],
        removes: &["purge *", "remove *", "autoremove *", "autopurge *"],
    },
    Manager {
        name: "apk",
        programs: &["apk"],
        caches: &[Cache {
            places: &["/var/cache/apk"],
            filled_by: &["add *", "update", "upgrade *"],
            unless: &["--no-cache", "--no-network", "--cache-dir", "--root", "-p", "--repositories-file"],
            emptied_by: &["cache *"],
            remedy: "use `apk add --no-cache`, without `apk update`",
            ..CACHE
        }],
        installs: &[Install { commands: &["add *"], unless: &["--no-network", "--root", "-p"], ..INSTALL }],
        removes: &["del *"],
    },
    Manager {
        name: "dnf",
        programs: &["dnf", "dnf5", "yum", "microdnf"],
        caches: &[Cache {
            places: &["/var/cache/dnf", "/var/cache/yum", "/var/cache/libdnf5"],
            filled_by: &["install *", "update *", "upgrade *", "makecache *"],
            unless: &["--installroot", "--cacheonly", "-C", "--setopt=cachedir"],
            emptied_by: &["clean *"],
            remedy: "end with the package manager's `clean all`",
            ..CACHE
        }],
        installs: &[Install { commands: &["install *"], unless: &["--installroot"], ..INSTALL }],
        removes: &["remove *", "erase *"],
    },
    Manager {
        name: "pip",
        programs: &["pip"],
        caches: &[Cache {
            places: &["~/.cache/pip"],
            filled_by: &["install *"],
            unless: &[
                "--no-cache",
                "--cache-dir",
                "--no-index",
                "PIP_NO_CACHE_DIR",
                "PIP_CACHE_DIR",
                "PIP_NO_INDEX",
                "XDG_CACHE_HOME",
            ],
            emptied_by: &["cache purge"],
            remedy: "use `pip install --no-cache-dir`",
            ..CACHE
        }],
        installs: &[Install {
            commands: &["install *"],
            needs: Requirements,
            alone: "`pip install -r`",
            ..INSTALL
        }],
        removes: &["uninstall *"],
    },
    Manager {
        name: "uv",
        programs: &["uv"],
        caches: &[Cache { places: &["~/.cache/uv"], remedy: "set `UV_NO_CACHE=1`", ..CACHE }],
        installs: &[
            Install {
                commands: &["sync *"],
                unless: &["--project", "--directory"],
                needs: Manifests(&["pyproject.toml"], &["uv.lock"]),
                alone: "`uv sync --no-install-project`",
                output: Some(".venv"),
                ..INSTALL
            },
            Install {
                commands: &["pip install *"],
                needs: Requirements,
                alone: "`uv pip install -r`",
                ..INSTALL
            },
        ],
        ..MANAGER
    },
    Manager {
        name: "Poetry",
        programs: &["poetry"],
        caches: &[Cache {
            places: &["~/.cache/pypoetry/cache", "~/.cache/pypoetry/artifacts"],
            filled_by: &["install *", "sync *"],
            unless: &["--no-cache", "--only-root", "POETRY_CACHE_DIR", "XDG_CACHE_HOME"],
            emptied_by: &["cache clear *"],
            remedy: "end with `rm -rf ~/.cache/pypoetry/cache ~/.cache/pypoetry/artifacts`",
            is_filled_once: true,
            ..CACHE
        }],
        installs: &[Install {
            commands: &["install *", "sync *"],
            unless: &["--only-root", "--directory", "-C"],
            needs: Manifests(&["pyproject.toml"], &["poetry.lock"]),
            alone: "`poetry install --no-root`",
            ..INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "Pipenv",
        programs: &["pipenv"],
        caches: &[Cache { places: &["~/.cache/pipenv"], remedy: "end with `pipenv --clear`", ..CACHE }],
        installs: &[Install {
            commands: &["install", "sync"],
            needs: Manifests(&["Pipfile"], &["Pipfile.lock"]),
            alone: "`pipenv install`",
            ..INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "conda",
        programs: &["conda", "mamba", "micromamba"],
        caches: &[Cache {
            places: &[
                "/opt/conda/pkgs",
                "/opt/miniconda3/pkgs",
                "~/miniconda3/pkgs",
                "~/miniforge3/pkgs",
                "~/.conda/pkgs",
            ],
            filled_by: &["install *", "create *", "update *", "env create *", "env update *"],
            unless: &["--offline", "CONDA_PKGS_DIRS"],
            emptied_by: &["clean *"],
            remedy: "end with `conda clean --all --force-pkgs-dirs --yes`",
            ..CACHE
        }],
        ..MANAGER
    },
    Manager {
        name: "npm",
        programs: &["npm"],
        caches: &[Cache {
            places: &["~/.npm/_cacache"],
            filled_by: &["ci", "clean-install", "install *", "i *"],
            unless: &["--cache", "--offline", "NPM_CONFIG_CACHE"],
            emptied_by: &["cache clean *", "cache clear *", "cache rm *"],
            remedy: "end with `npm cache clean --force`",
            ..CACHE
        }],
        installs: &[Install {
            commands: &["ci", "clean-install", "install", "i"],
            needs: Manifests(&["package.json"], &["package-lock.json"]),
            alone: "`npm ci`",
            ..NODE_INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "Yarn",
        programs: &["yarn"],
        // From version 2 on, programs may load their packages from a cache that lies elsewhere.
        caches: &[Cache {
            places: &["/usr/local/share/.cache/yarn", "~/.cache/yarn"],
            filled_by: &["", "install", "add *", "global add *"],
            unless: &[
                "--cache-folder",
                "--immutable",
                "YARN_CACHE_FOLDER",
                "XDG_CACHE_HOME",
                "./.yarnrc.yml",
            ],
            emptied_by: &["cache clean *"],
            remedy: "end with `yarn cache clean`",
            ..CACHE
        }],
        installs: &[Install {
            commands: &["", "install"],
            needs: Manifests(&["package.json"], &["yarn.lock"]),
            alone: "`yarn install`",
            ..NODE_INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "pnpm",
        programs: &["pnpm"],
        caches: &[Cache {
            places: &["~/.local/share/pnpm/store", "~/.cache/pnpm"],
            remedy: "end with `rm -rf \"$(pnpm store path)\" ~/.cache/pnpm`",
            ..CACHE
        }],
        installs: &[Install {
            commands: &["install", "i", "fetch"],
            needs: Manifests(&["package.json"], &["pnpm-lock.yaml"]),
            alone: "`pnpm install`",
            ..NODE_INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "Go",
        programs: &["go"],
        caches: &[
            Cache {
                places: &["/go/pkg/mod", "~/go/pkg/mod"],
                filled_by: &["mod download *", "mod tidy", "get *", "install *"],
                unless: &["GOMODCACHE", "GOPATH", "-mod=vendor", "./vendor"],
                emptied_by: &["clean -modcache *"],
                remedy: "build, and end with `go clean -modcache`",
                is_read_in_place: true,
                ..CACHE
            },
            Cache {
                places: &["~/.cache/go-build"],
                filled_by: &["build *", "install *", "test *"],
                unless: &["GOCACHE", "XDG_CACHE_HOME"],
                emptied_by: &["clean -cache *"],
                remedy: "end with `go clean -cache`",
                is_read_in_place: true,
                ..CACHE
            },
        ],
        installs: &[
            Install {
                commands: &["mod download *", "mod tidy", "mod vendor", "get", "get .", "get ./..."],
                needs: Manifests(&["go.mod"], &["go.sum"]),
                alone: "`go mod download`",
                ..INSTALL
            },
            // A module without go.sum has nothing to fetch.
            Install {
                commands: &["build *", "install .", "install ./..."],
                unless: &["-mod=vendor", "./vendor"],
                needs: Manifests(&["go.sum"], &["go.mod"]),
                alone: "`go mod download`",
                ..INSTALL
            },
        ],
        ..MANAGER
    },
    Manager {
        name: "Cargo",
        programs: &["cargo"],
        caches: &[Cache {
            places: &["/usr/local/cargo/registry", "~/.cargo/registry"],
            filled_by: &["fetch", "install *"],
            unless: &["--offline", "--frozen", "--path", "CARGO_HOME"],
            remedy: "build, and end with `rm -rf \"${CARGO_HOME:-$HOME/.cargo}/registry\"`",
            is_read_in_place: true,
            ..CACHE
        }],
        installs: &[Install {
            commands: &["fetch *", "build *", "install --path *", "chef cook *"],
            unless: &["--offline", "--frozen", "./vendor"],
            needs: Manifests(&["Cargo.toml"], &["Cargo.lock"]),
            alone: "`cargo fetch` beside an empty src/main.rs",
            ..INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "Maven",
        programs: &["mvn", "mvnw"],
        caches: &[Cache {
            places: &["~/.m2/repository"],
            filled_by: &["* package", "* install", "* verify"],
            unless: &["-o", "--offline", "-Dmaven.repo.local", "MAVEN_OPTS"],
            remedy: "build, and end with `rm -rf ~/.m2/repository`",
            is_read_in_place: true,
            ..CACHE
        }],
        installs: &[Install {
            commands: &[
                "* dependency:go-offline",
                "* dependency:resolve",
                "* dependency:copy-dependencies",
                "* de.qaware.maven:go-offline-maven-plugin:resolve-dependencies",
                "* package",
                "* install",
                "* verify",
            ],
            unless: &["-o", "--offline"],
            needs: Manifests(&["pom.xml"], &[]),
            alone: "`mvn dependency:go-offline`",
            ..INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "Gradle",
        programs: &["gradle", "gradlew"],
        caches: &[Cache {
            places: &["~/.gradle/caches"],
            remedy: "build, and end with `rm -rf ~/.gradle/caches`",
            is_read_in_place: true,
            ..CACHE
        }],
        ..MANAGER
    },
    Manager {
        name: "NuGet",
        programs: &["dotnet"],
        caches: &[Cache {
            places: &["~/.nuget/packages", "~/.local/share/NuGet"],
            remedy: "publish, and end with `dotnet nuget locals all --clear`",
            is_read_in_place: true,
            ..CACHE
        }],
        installs: &[Install {
            commands: &["restore *", "build *", "publish *"],
            unless: &["--no-restore", "--no-build"],
            needs: Manifests(&["*.csproj", "*.fsproj", "*.vbproj", "*.sln", "*.slnx"], &[]),
            alone: "`dotnet restore`",
            ..INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "Composer",
        programs: &["composer"],
        caches: &[Cache {
            places: &["~/.composer/cache", "~/.cache/composer"],
            remedy: "end with `composer clear-cache`",
            ..CACHE
        }],
        installs: &[Install {
            commands: &["install"],
            needs: Manifests(&["composer.json"], &["composer.lock"]),
            alone: "`composer install --no-scripts --no-autoloader`",
            output: Some("vendor"),
            ..INSTALL
        }],
        ..MANAGER
    },
    Manager {
        name: "Bundler",
        programs: &["bundle"],
        installs: &[Install {
            commands: &["", "install"],
            needs: Manifests(&["Gemfile"], &["Gemfile.lock"]),
            alone: "`bundle install`",
            ..INSTALL
        }],
        ..MANAGER
    },
];
