"""`/kaniko/executor`, Overply's or Kaniko's, in a container that `docker run` makes with its default privileges."""

import os
import shutil
import time
from pathlib import Path

from ..fixtures import Base
from ..process import Failure, Timing, check, peak_until_exit, run
from .builder import Build, Builder, Recipe
from .docker import Docker

IMAGE_SCRIPT = Path(__file__).resolve().parents[3] / "scripts/image"


class InContainer(Builder):
    """Overply's image."""

    has_cache = False
    image = "overply:kaniko"

    def __init__(self, name: str, program: Path, home: Path, docker: Docker) -> None:
        super().__init__(name, program, home)
        self.docker = docker
        self.make_image()

    def make_image(self) -> None:
        run("env", f"OVERPLY={self.program}", IMAGE_SCRIPT, self.archive)
        self.docker.call("load", "-i", self.archive)

    def settings(self, cache: str | None) -> list[str]:
        return ["--cache", f"--cache-repo={cache}"] if cache else []

    def clear(self) -> None:
        """Each build gets a new container."""

    def reset(self, base: Base) -> None:
        """Every build pulls its base."""

    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        raise Failure(f"{self.name} keeps no image")

    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        """The time is from the container's start to the end of its process."""
        docker = self.docker.command()
        volumes = [f"-v{recipe.context}:/kaniko/context:ro", f"-v{self.dockerfile(recipe)}:/kaniko/Recipe:ro"]
        flags = ["--context=/kaniko/context", "--dockerfile=/kaniko/Recipe", f"--destination={image}"]
        flags += self.settings(cache)
        container = run(*docker, "create", "--network=host", *volumes, self.image, *flags).strip()
        os.sync()
        start = time.perf_counter()
        run(*docker, "start", container)
        pid = int(run(*docker, "inspect", "--format={{.State.Pid}}", container))
        peak = peak_until_exit(pid) if pid else 0
        seconds = time.perf_counter() - start
        status, logs = run(*docker, "wait", container).strip(), self.docker.call("logs", container)
        run(*docker, "rm", container)
        check(status == "0", f"{self.name} exited with {status}:\n{(logs.stdout + logs.stderr)[-3000:]}")
        return Timing(seconds, peak, logs.stdout, logs.stderr)


class KanikoInContainer(InContainer):
    image = "kaniko"

    def make_image(self) -> None:
        (self.home / "kaniko").mkdir()
        shutil.copy(self.program, self.home / "kaniko/executor")
        run("tar", "-cf", self.archive, "-C", self.home, "kaniko")
        self.docker.call("import", '--change=ENTRYPOINT ["/kaniko/executor"]', self.archive, self.image)

    def settings(self, cache: str | None) -> list[str]:
        """It reads no unchanged file. Without a cache to fill, it also makes only one layer."""
        if not cache:
            return ["--snapshot-mode=redo", "--single-snapshot"]
        return ["--snapshot-mode=redo", "--cache", "--cache-copy-layers", f"--cache-repo={cache.rpartition(':')[0]}"]
