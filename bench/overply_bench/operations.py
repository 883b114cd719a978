"""Both experiments' operations, for any mount that shows the tree under `code` and large files beside it."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from . import experiment
from .probing import PROBE, readings
from .process import check, run, shell, timed
from .results import Measure, Results

#: Gives a fresh, writable view each time.
Mount = Callable[[], AbstractContextManager[Path]]

MOVE = Measure("mv")
COPY = Measure("cp -R")
CHOWN = Measure("chown -R")
DELETE = Measure("rm -r")
READ = Measure("reading the tree")

#: For each operation, its script and a test of the result; `$1` is the mount.
SCRIPTS = {
    MOVE: (experiment.for_each_tree("mv", '"$1"/code', '"$1"'), 'test -z "$(ls "$1/code/dd")" -a -n "$(ls "$1/dd")"'),
    COPY: (experiment.for_each_tree("cp -R", '"$1"/code', '"$1"'), 'diff -r "$1/code/bb" "$1/bb"'),
    CHOWN: ('chown -R 1000:1000 "$1/code"', 'test -z "$(find "$1/code/bb" ! -uid 1000)"'),
    DELETE: ('rm -r "$1/code"', 'test ! -e "$1/code"'),
    READ: ('tar -cf - -C "$1" code | wc -c', 'test -d "$1/code"'),
}


def measure_tree(results: Results, subject: str, mount: Mount, measures: list[Measure]) -> None:
    for measure in measures:
        script, test = SCRIPTS[measure]
        with mount() as root:
            results.add(measure, subject, timed(*shell(script, root)).seconds)
            run(*shell(test, root))


def first_write(mount: Mount, operation: str, name: str) -> dict[str, float]:
    """The `seconds` and `disk` of the first `append` or `chmod`."""
    with mount() as root:
        check((root / name).is_file(), f"the mount does not show {name}")
        return readings(timed(sys.executable, PROBE, operation, root / name).stdout)


def write_lower(directory: Path, tree: Path, files: list[Path]) -> Path:
    directory.mkdir()
    run("cp", "-a", tree, directory / "code")
    for file in files:
        run("cp", file, directory)
    return directory
