"""What the suites ask of a builder."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .. import registry
from ..fixtures import Base
from ..process import Failure, Timing, Word, fresh_directory, timed

#: The name of every image that is built.
IMAGE = f"{registry.TARGET}/built:latest"


@dataclass(frozen=True)
class Recipe:
    context: Path
    dockerfile: list[str]


@dataclass(frozen=True)
class Build:
    #: Seconds until the image was in the builder's store, and until it was compressed; None if not measured.
    stored: float | None
    archived: float | None
    peak: int
    #: Seconds by instruction, for the steps that ran.
    steps: dict[str, float] = field(default_factory=dict)

    def step(self, command: str) -> float:
        # Builders shorten long instructions.
        for text, seconds in self.steps.items():
            if f"RUN {command}"[:30] in text:
                return seconds
        raise Failure(f"the step `RUN {command}` did not run; these did: {list(self.steps)}")


class Builder(ABC):
    #: Whether a second build can reuse anything of the first.
    has_cache = True

    def __init__(self, name: str, program: Path, home: Path) -> None:
        self.name = name
        self.program = program
        self.home = home
        #: Where `build` leaves a gzip OCI archive.
        self.archive = home / "image.tar"

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keeps the builder's daemon up, if it has one."""
        yield

    @abstractmethod
    def clear(self) -> None:
        """Empties the store and the cache, as on a fresh machine."""

    @abstractmethod
    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        """Builds `image` all the way into its registry. `cache` names a registry cache to read and to write.

        The output includes that of the RUN steps, and the peak leaves them out.
        """

    @abstractmethod
    def reset(self, base: Base) -> None:
        """Empties the store and the cache, then makes `base` present and unpacked."""

    @abstractmethod
    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        """Builds `IMAGE` into the store or, with `archive`, all the way to gzip layers."""

    def dockerfile(self, recipe: Recipe) -> Path:
        path = self.home / "recipe/Dockerfile"
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(recipe.dockerfile) + "\n")
        return path

    def warm_up(self, base: Base) -> None:
        self.build(Recipe(fresh_directory(self.home / "empty"), [f"FROM {base.name}", "RUN : warm up"]))


class Runner(Builder):
    """A builder that also runs containers, with Docker's command line."""

    @abstractmethod
    def command(self) -> list[Word]:
        """The words that come before `run`, `pull` and the like."""

    def call(self, *words: Word) -> Timing:
        return timed(*self.command(), *words)

    def run(self, *words: Word) -> Timing:
        return self.call("run", "--rm", "--network=host", *words)

    def reset(self, base: Base) -> None:
        self.clear()
        self.call("load", "-i", base.archive)
        self.warm_up(base)


def buildkit_steps(progress: str) -> dict[str, float]:
    """Step times, to a tenth of a second, from BuildKit's plain progress."""
    texts = dict(re.findall(r"^#(\d+) \[[^\]]*\] (.*)$", progress, re.MULTILINE))
    times = re.findall(r"^#(\d+) DONE ([\d.]+)s$", progress, re.MULTILINE)
    return {texts[number]: float(seconds) for number, seconds in times if number in texts}
