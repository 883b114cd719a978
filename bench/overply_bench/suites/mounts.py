"""What each OverlayFS feature cures, and where `mv` spends its time: docs/why-layers-are-slow.md's evidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .. import operations, render
from ..fixtures.source_tree import TREES
from ..lab import Lab
from ..operations import CHOWN, COPY, DELETE, MOVE
from ..process import fresh_directory, remove, run, shell
from ..results import Measure, Results, show

AS_DOCKER = "index=off,redirect_dir=off,metacopy=off"
METACOPY = "index=off,redirect_dir=on,metacopy=on"
VARIANTS = {
    "as Docker mounts it": AS_DOCKER,
    "volatile": f"{AS_DOCKER},volatile",
    "redirect_dir": "index=off,redirect_dir=on,metacopy=off",
    "redirect_dir, metacopy": METACOPY,
}
REFLINK = "the same on XFS"
TRACED_MOVE = 'mkdir "$1/cc"; strace --summary-only --summary-wall-clock -o "$2" mv "$1"/code/cc/* "$1/cc/"'


@contextmanager
def mounted(point: Path, *arguments: str | Path) -> Iterator[Path]:
    run("mount", *arguments, fresh_directory(point))
    try:
        yield point
    finally:
        run("umount", point)


@contextmanager
def overlay(home: Path, options: str) -> Iterator[Path]:
    upper, work = fresh_directory(home / "upper"), fresh_directory(home / "work")
    layers = f"lowerdir={home}/lower,upperdir={upper},workdir={work}"
    with mounted(home / "merged", "-t", "overlay", "-o", f"{layers},{options}", "overlay") as root:
        yield root


@contextmanager
def volume(directory: Path, tree: Path) -> Iterator[Path]:
    """A volume is a plain directory, so whatever was done to its tree must be undone."""
    code = directory / "code"
    remove(*(directory / name for name in TREES))
    if not code.exists() or code.stat().st_uid != 0 or not any((code / "dd").iterdir()):
        remove(code)
        run("cp", "-a", tree, code)
    yield directory


def measure(results: Results, subject: str, mount: operations.Mount, medium: Path, large: Path) -> None:
    operations.measure_tree(results, subject, mount, [MOVE, COPY, CHOWN, DELETE])
    for operation, size, file in [
        ("append", "128 MiB", medium),
        ("append", "1 GiB", large),
        ("chmod", "128 MiB", medium),
    ]:
        found = operations.first_write(mount, operation, file.name)
        results.add(Measure(f"first {operation}, {size}"), subject, found["seconds"])
        results.add(Measure(f"disk used by {operation}, {size}", "bytes"), subject, found["disk"])


def trace_move(home: Path, subject: str) -> str:
    """The dearest system calls of moving the third tree, a tenth of the whole."""
    with overlay(home, VARIANTS[subject]) as root:
        run(*shell(TRACED_MOVE, root, home / "trace"))
    rows = []
    for line in (home / "trace").read_text().splitlines()[2:6]:
        share, seconds, _, calls, *errors, name = line.split()
        rows.append([name, calls, "".join(errors), show(float(seconds), "seconds"), f"{float(share):.0f}%"])
    table = render.table(["call", "count", "errors", "time", "share"], rows)
    return f"`mv` of one tree under strace, {subject}:\n\n{table}"


def perform(lab: Lab, results: Results) -> None:
    tree, files = lab.fixtures.source_tree(), [lab.fixtures.large_file(128), lab.fixtures.large_file(1024)]
    operations.write_lower(lab.work / "lower", tree, files)
    run("truncate", "--size=32G", disk := lab.work / "xfs.img")
    run("mkfs.xfs", "-q", "-m", "reflink=1", disk)
    with mounted(lab.work / "xfs", "-o", "loop", disk) as xfs:
        operations.write_lower(xfs / "lower", tree, files)
        for _ in range(lab.rounds):
            for subject, options in VARIANTS.items():
                measure(results, subject, partial(overlay, lab.work, options), *files)
            measure(results, REFLINK, partial(overlay, xfs, METACOPY), *files)
    results.notes += [trace_move(lab.work, subject) for subject in list(VARIANTS)[:3]]
    # Last, because it changes the lower layer.
    for _ in range(lab.rounds):
        measure(results, "a volume", partial(volume, lab.work / "lower", tree), *files)
