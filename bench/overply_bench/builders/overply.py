"""Overply."""

import json
from pathlib import Path

from ..isolation import as_ordinary_user
from ..process import Timing, Word, remove, watched
from .builder import IMAGE, Build, Recipe, Runner


class Overply(Runner):
    def __init__(self, name: str, program: Path, home: Path, settings: list[str], rootless: bool) -> None:
        super().__init__(name, program, home)
        self._prefix = [*(as_ordinary_user(home) if rootless else []), *(["env", *settings] if settings else [])]

    def command(self) -> list[Word]:
        return [*self._prefix, self.program, "--store", self.home / "store"]

    def clear(self) -> None:
        remove(self.home / "store", self.archive)

    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        options: list[Word] = ["--progress=plain", "--push", "-t", image, "-f", self.dockerfile(recipe)]
        if cache:
            options += [f"--cache-from={cache}", f"--cache-to=type=registry,ref={cache},mode=max,mounts=true"]
        return watched(*self.command(), "build", *options, recipe.context)

    def build(self, recipe: Recipe, archive: bool = False, *flags: str) -> Build:
        remove(self.archive)
        output = ["-o", f"type=oci,dest={self.archive}"] if archive else []
        options: list[Word] = ["--progress", "rawjson", "-t", IMAGE, "-f", self.dockerfile(recipe), *output, *flags]
        timing = self.call("build", *options, recipe.context)
        events = [json.loads(line) for line in timing.stderr.splitlines() if line.startswith("{")]
        ran = [event for event in events if event.get("event") == "step_finished" and not event["cached"]]
        stored, archived = (None, timing.seconds) if archive else (timing.seconds, None)
        return Build(stored, archived, timing.peak, {event["text"]: event["seconds"] for event in ran})
