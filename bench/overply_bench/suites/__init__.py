"""The suites, each of which can run alone."""

from collections.abc import Callable
from dataclasses import dataclass

from ..lab import Lab
from ..results import Results
from . import containers, explain, fuse, mounts, move, ordinary, rootless, scale, steps, transfer


@dataclass(frozen=True)
class Suite:
    summary: str
    perform: Callable[[Lab, Results], None]
    #: Compares the samples with the targets, even if `perform` failed half-way.
    judge: Callable[[Results], None] | None = None


SUITES = {
    "move": Suite("the move experiment, cold, unchanged and after one edit", move.perform, move.judge),
    "steps": Suite("cp -R, chown -R, image sizes and 30 trivial steps", steps.perform, steps.judge),
    "containers": Suite("the first-write experiment, start-up and throughput", containers.perform, containers.judge),
    "transfer": Suite("pull and push", transfer.perform, transfer.judge),
    "ordinary": Suite("installing packages and compiling a C program", ordinary.perform, ordinary.judge),
    "explain": Suite("explain and lint", explain.perform, explain.judge),
    "fuse": Suite("the fuse engine beside fuse-overlayfs", fuse.perform, fuse.judge),
    "rootless": Suite("the move experiment as an ordinary user", rootless.perform, rootless.judge),
    "scale": Suite("ten times the entries, and one 10 GiB file", scale.perform, scale.judge),
    "mounts": Suite("bare OverlayFS mounts, without any builder", mounts.perform),
}
DEFAULT_SUITES = [name for name, suite in SUITES.items() if suite.judge]
