"""The work that no builder can skip, done by plain tools on one core each, then divided among all cores."""

import hashlib
import os
import time

from ..lab import Lab
from ..process import remove, run, shell, timed
from ..results import Measure, Results

FLOOR = "floor"


def perform(lab: Lab, results: Results) -> None:
    tree, tar, copy = lab.fixtures.source_tree(), lab.work / "tree.tar", lab.work / "copy"
    cores = len(os.sched_getaffinity(0))
    run("tar", "--sort=name", "-cf", tar, "-C", tree, ".")
    content = tar.read_bytes()
    for _ in range(lab.rounds):
        copying = timed("cp", "-a", "--reflink=never", tree, copy).seconds
        flushing = time.perf_counter()
        os.sync()
        flushing = time.perf_counter() - flushing
        remove(copy)
        hashing = time.perf_counter()
        hashlib.sha256(content)
        hashing = time.perf_counter() - hashing
        compressing = timed(*shell('libdeflate-gzip -3 -c "$1" >/dev/null', tar)).seconds
        for name, seconds in [
            ("one read and one write (cp -a)", copying),
            ("flushing that copy (not counted)", flushing),
            ("one SHA-256 pass", hashing),
            ("one compression (libdeflate, level 3)", compressing),
            (f"into the store, on {cores} cores", (copying + hashing) / cores),
            (f"to gzip, on {cores} cores", (copying + hashing + compressing) / cores),
        ]:
            results.add(Measure(name), FLOOR, seconds)
