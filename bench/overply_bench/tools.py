"""Finding the peers' programs."""

import os
import shutil
from pathlib import Path

from .process import log, run

CONDA_PACKAGES = ["buildah", "dive"]


def install_from_conda(cache: Path, packages: list[str]) -> None:
    """conda-forge's builds are years newer than Debian's."""
    prefix = cache / "tools"
    if all((prefix / "bin" / name).exists() for name in packages):
        return
    if not shutil.which("micromamba"):
        log(f"micromamba is not on PATH, so these take part only if they are: {', '.join(packages)}")
        return
    log(f"installing {' and '.join(packages)} from conda-forge")
    verb = "install" if (prefix / "conda-meta").exists() else "create"
    run("micromamba", verb, "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages)


def find(cache: Path, name: str) -> Path | None:
    """The distribution's `docker` comes before others on PATH, because it matches the daemon."""
    found = shutil.which(name, path=f"{cache}/tools/bin:/usr/bin:{os.environ['PATH']}")
    return Path(found) if found else None
