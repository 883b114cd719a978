"""The move experiment: its Dockerfiles, its edit and what its result must be."""

import time
from pathlib import Path

from .builders import Recipe
from .fixtures import Fixtures
from .fixtures.source_tree import EDITED_FILE, TREES
from .process import run

CODE = "/go/src/code"


def for_each_tree(command: str, source: str = CODE, target: str = "") -> str:
    """The experiment's shell line, with `mv` or `cp -R` as the command."""
    return " && ".join(f"mkdir {target}/{tree} && {command} {source}/{tree}/* {target}/{tree}/" for tree in TREES)


MOVE = for_each_tree("mv")
COPY = for_each_tree("cp -R")
CHOWN = f"chown -R 1000:1000 {CODE}"


def recipe(fixtures: Fixtures, *commands: str, times: int = 1) -> Recipe:
    lines = [f"FROM {fixtures.debian().name}", f"COPY ./ {CODE}", *(f"RUN {command}" for command in commands)]
    return Recipe(fixtures.source_tree(times), lines)


def edit_one_file(context: Path) -> None:
    (context / EDITED_FILE).write_text(f"package edited\n\nconst Stamp = {time.time_ns()}\n")


def check_moved(context: Path, root: Path, code: str = CODE) -> None:
    for tree in TREES:
        run("diff", "-rq", context / tree, root / tree)
        # Fails unless the source is empty.
        (root / code.lstrip("/") / tree).rmdir()
