"""The work that no builder can skip, done by plain tools on one core each, then divided among all cores."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from .process import read_into_cache, remove, run, shell, timed


@dataclass(frozen=True)
class Floor:
    """Seconds on one core."""

    copying: float
    hashing: float
    compressing: float

    @property
    def stored(self) -> float:
        return (self.copying + self.hashing) / len(os.sched_getaffinity(0))

    @property
    def archived(self) -> float:
        return self.stored + self.compressing / len(os.sched_getaffinity(0))


def measure(tree: Path, work: Path) -> Floor:
    tar, copy = work / "floor.tar", work / "floor"
    read_into_cache(tree)
    copying = timed("cp", "-a", "--reflink=never", tree, copy).seconds
    run("tar", "--sort=name", "-cf", tar, "-C", tree, ".")
    content = tar.read_bytes()
    start = time.perf_counter()
    hashlib.sha256(content)
    hashing = time.perf_counter() - start
    compressing = timed(*shell('libdeflate-gzip -3 -c "$1" >/dev/null', tar)).seconds
    remove(tar, copy)
    return Floor(copying, hashing, compressing)
