"""One buildx client, in front of `overply serve` or of BuildKit."""

import re
from pathlib import Path

from ..process import Timing, Word, remove, run, serving, watched
from .builder import Recipe
from .buildkit import ADDRESS, BuildKit

OVERPLY_SOCKET = "unix:///run/bench-overply.sock"


class Buildx(BuildKit):
    """In front of BuildKit. Both servers get the same command line, with buildx's defaults."""

    socket = ADDRESS.removeprefix("--addr=")

    def __init__(self, name: str, program: Path, home: Path, client: Path) -> None:
        super().__init__(name, program, home)
        self._client: list[Word] = ["env", f"DOCKER_CONFIG={home / 'client'}", client]
        run(*self._client, "create", "--name=bench", "--driver=remote", self.socket)

    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        options: list[Word] = ["--builder=bench", "--progress=plain", "--push", "-t", image]
        if cache:
            options += [f"--cache-from={cache}", f"--cache-to=type=registry,ref={cache},mode=max"]
        command = [*self._client, "build", *options, "-f", self.dockerfile(recipe), recipe.context]
        return watched(*command, daemon=self.daemon)


class BuildxOverply(Buildx):
    socket = OVERPLY_SOCKET

    def clear(self) -> None:
        self._alive.close()
        remove(self.home / "store")
        daemon: list[Word] = [self.program, "--store", self.home / "store", "serve", "--addr", self.socket]
        self.daemon = self._alive.enter_context(serving(daemon, lambda log: "Listening on" in log))


def transfer_seconds(progress: str) -> float | None:
    """How long Overply took to receive the context, to a tenth of a second."""
    step = re.search(r"^#(\d+) \[internal\] receive the build context$", progress, re.MULTILINE)
    done = step and re.search(rf"^#{step[1]} DONE ([\d.]+)s$", progress, re.MULTILINE)
    return float(done[1]) if done else None
