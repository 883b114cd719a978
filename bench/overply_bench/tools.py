"""Finding the peers' programs."""

import os
import shutil
from pathlib import Path

from .process import log, run

CONDA_PACKAGES = ["buildah", "dive"]


def install_conda_peers(cache: Path) -> None:
    """conda-forge's builds are years newer than Debian's."""
    prefix = cache / "tools"
    if all((prefix / "bin" / name).exists() for name in CONDA_PACKAGES):
        return
    if not shutil.which("micromamba"):
        log(f"micromamba is not on PATH, so {' and '.join(CONDA_PACKAGES)} take part only if they are")
        return
    log(f"installing {' and '.join(CONDA_PACKAGES)} from conda-forge")
    run("micromamba", "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", *CONDA_PACKAGES)


def find(cache: Path, name: str) -> Path | None:
    """The distribution's `docker` comes before others on PATH, because it matches the daemon."""
    found = shutil.which(name, path=f"{cache}/tools/bin:/usr/bin:{os.environ['PATH']}")
    return Path(found) if found else None
