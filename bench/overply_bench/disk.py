"""The filesystem under the stores."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from .process import run


def in_memory(directory: Path) -> Path:
    """Mounts a new ext4 on a file in memory, where a flush waits for no device. Deleted files free their memory."""
    directory.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=66%,mode=755", "tmpfs", directory)
    run("truncate", f"--size={shutil.disk_usage(directory).free}", image := directory / "ext4")
    run("mkfs.ext4", "-q", "-m0", "-i", "8192", "-E", "lazy_itable_init=1,lazy_journal_init=1", image)
    (point := directory / "stores").mkdir()
    run("mount", "-o", "loop,nobarrier,noinit_itable,discard", image, point)
    return point


def flush_seconds(directory: Path) -> float:
    """How long it takes to write and flush a new, small file."""
    samples = []
    for _ in range(21):
        with tempfile.NamedTemporaryFile(dir=directory, buffering=0) as file:
            start = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            samples.append(time.perf_counter() - start)
    return statistics.median(samples)
