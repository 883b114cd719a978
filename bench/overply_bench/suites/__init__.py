"""The suites, each of which can run alone."""

from collections.abc import Callable
from dataclasses import dataclass

from ..lab import Lab
from ..results import Results
from . import containers, explain, floor, fuse, mounts, move, ordinary, rootless, scale, steps, transfer


@dataclass(frozen=True)
class Suite:
    summary: str
    perform: Callable[[Lab, Results], None]


SUITES = {
    "move": Suite("the move experiment, cold, unchanged and after one edit", move.perform),
    "floor": Suite("the least that the move experiment can cost on this machine", floor.perform),
    "steps": Suite("cp -R, chown -R, image sizes and 30 trivial steps", steps.perform),
    "containers": Suite("the first-write experiment, start-up and throughput", containers.perform),
    "transfer": Suite("pull and push", transfer.perform),
    "ordinary": Suite("installing packages and compiling a C program", ordinary.perform),
    "scale": Suite("ten times the entries, and one 10 GiB file", scale.perform),
    "explain": Suite("explain and lint", explain.perform),
    "fuse": Suite("the fuse engine beside fuse-overlayfs", fuse.perform),
    "rootless": Suite("the move experiment as an ordinary user", rootless.perform),
    "mounts": Suite("bare OverlayFS mounts, without any builder", mounts.perform),
}
