"""The suites, each of which can run alone."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..fixtures import Fixtures
from ..lab import Lab
from ..results import Results
from . import (
    buildx,
    by_hand,
    containers,
    explain,
    fuse,
    kaniko,
    mounts,
    move,
    ordinary,
    projects,
    remedies,
    reuse,
    rootless,
    scale,
    service,
    steps,
    transfer,
)


@dataclass(frozen=True)
class Suite:
    summary: str
    perform: Callable[[Lab, Results], None]
    #: Compares the samples with the targets, even if `perform` failed half-way.
    judge: Callable[[Results], None] | None = None
    #: What `--skip` can leave out.
    cases: list[str] = field(default_factory=list)
    #: Makes the fixtures that need the network, before it is cut off.
    download: Callable[[Fixtures], object] | None = None


SUITES = {
    "projects": Suite(
        "a Python and an npm project, from the command to the registry",
        projects.perform,
        projects.judge,
        projects.CASES,
        projects.download,
    ),
    "buildx": Suite(
        "the same buildx client against overply serve and BuildKit",
        buildx.perform,
        buildx.judge,
        buildx.CASES,
        buildx.download,
    ),
    "kaniko": Suite(
        "the in-place engine beside Kaniko, in default containers",
        kaniko.perform,
        kaniko.judge,
        kaniko.CASES,
        projects.download,
    ),
    "reuse": Suite(
        "--reuse-steps on the projects, with COPY . . first",
        reuse.perform,
        reuse.judge,
        reuse.CASES,
        projects.download,
    ),
    "move": Suite("the move experiment, cold, unchanged and after one edit", move.perform, move.judge, move.CASES),
    "steps": Suite("cp -R, chown -R, image sizes and 30 trivial steps", steps.perform, steps.judge, steps.CASES),
    "containers": Suite(
        "the first-write experiment, start-up and throughput", containers.perform, containers.judge, containers.CASES
    ),
    "service": Suite("PostgreSQL with 2 GB of data, as a service", service.perform, service.judge, service.CASES),
    "transfer": Suite("pull and push", transfer.perform, transfer.judge),
    "ordinary": Suite("installing gcc and compiling a C program", ordinary.perform, ordinary.judge, ordinary.CASES),
    "explain": Suite("explain and lint", explain.perform, explain.judge),
    "fuse": Suite("the fuse engine beside fuse-overlayfs", fuse.perform, fuse.judge, fuse.CASES),
    "rootless": Suite("the move experiment as an ordinary user", rootless.perform, rootless.judge),
    "scale": Suite("ten times the entries, and one 10 GiB file", scale.perform, scale.judge, scale.CASES),
    "mounts": Suite("bare OverlayFS mounts, without any builder", mounts.perform),
    "remedies": Suite("what `doctor --docker` recommends, on Docker", remedies.perform),
    "lab": Suite("keeps the projects' servers up, for commands by hand", by_hand.perform, download=projects.download),
}
DEFAULT_SUITES = [name for name, suite in SUITES.items() if suite.judge]
