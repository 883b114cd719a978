"""Two FUSE union filesystems on the host's filesystem, driven by the same host tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import operations
from ..builders import IMAGE, Recipe
from ..lab import Lab
from ..operations import CHOWN, DELETE, MOVE, READ
from ..process import Word, fresh_directory, serving
from ..results import MIB, OVERPLY, Measure, Results

APPEND = Measure("first append to 1 GiB")
DISK = Measure("disk used by it", "bytes")
PEER = "fuse-overlayfs"
CASES = ["changes", "first-write"]


def perform(lab: Lab, results: Results) -> None:
    file, point = lab.fixtures.large_file(1024), fresh_directory(lab.work / "mount")
    files = [file] if lab.wants("first-write") else []
    lower = operations.write_lower(lab.work / "lower", lab.fixtures.source_tree(), files)
    overply = lab.overply(OVERPLY, "OVERPLY_ENGINE=fuse", "OVERPLY_POOL=off")
    overply.build(Recipe(lower, ["FROM scratch", "COPY . /"]))

    @contextmanager
    def served(*words: Word) -> Iterator[Path]:
        with serving([*words, point], lambda _: point.is_mount()):
            yield point

    @contextmanager
    def fuse_overlayfs() -> Iterator[Path]:
        upper, work = fresh_directory(lab.work / "upper"), fresh_directory(lab.work / "work")
        with served(PEER, "-f", "-o", f"lowerdir={lower},upperdir={upper},workdir={work}") as root:
            yield root

    def measure(subject: str, mount: operations.Mount) -> None:
        changes = [MOVE, CHOWN, DELETE] if lab.wants("changes") else []
        operations.measure_tree(results, subject, mount, [*changes, READ])
        if not lab.wants("first-write"):
            return
        found = operations.first_write(mount, "append", file.name)
        results.add(APPEND, subject, found["seconds"])
        results.add(DISK, subject, found["disk"])

    for _ in range(lab.rounds):
        measure(OVERPLY, lambda: served(*overply.command(), "mount", IMAGE))
        if lab.peer_program(PEER):
            measure(PEER, fuse_overlayfs)


def judge(results: Results) -> None:
    for what, factor in [(MOVE, 100), (CHOWN, 3), (DELETE, 5), (READ, 2), (APPEND, 100)]:
        results.expect_faster(what, PEER, factor)
    results.expect_under(DISK, MIB)
