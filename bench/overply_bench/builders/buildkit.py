"""A stand-alone BuildKit (`buildkitd` and `buildctl`), newer than the one inside the distribution's Docker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..fixtures import Base
from ..process import Timing, Word, peak_of, remove, reset_peak, serving, timed, watched
from .builder import Build, Builder, Recipe, buildkit_steps

ADDRESS = "--addr=unix:///run/bench-buildkit.sock"


class BuildKit(Builder):
    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as self._alive:
            self.clear()
            yield

    def clear(self) -> None:
        """`buildctl prune` would keep what the build history names."""
        self._alive.close()
        remove(self.home / "data")
        daemon: list[Word] = [self.program, ADDRESS, "--root", self.home / "data", "--containerd-worker=false"]
        server = serving([*daemon, "--oci-worker-net=host"], lambda log: "running server on" in log)
        self.daemon = self._alive.enter_context(server)

    def build_command(self, context: Path, dockerfile_directory: Path) -> list[Word]:
        inputs = [f"--local=context={context}", f"--local=dockerfile={dockerfile_directory}"]
        buildctl = self.program.with_name("buildctl")
        return [buildctl, ADDRESS, "build", "--progress=plain", "--frontend=dockerfile.v0", *inputs]

    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        options = [f"--output=type=image,name={image},push=true"]
        if cache and sum(line.startswith("FROM ") for line in recipe.dockerfile) == 1:
            # It holds all of a single stage, and a registry cache beside the image would upload new layers twice.
            options += [f"--import-cache=type=registry,ref={image}", "--export-cache=type=inline"]
        elif cache:
            options.append(f"--import-cache=type=registry,ref={cache}")
            options.append(f"--export-cache=type=registry,ref={cache},mode=max")
        command = self.build_command(recipe.context, self.dockerfile(recipe).parent)
        return watched(*command, *options, daemon=self.daemon)

    def reset(self, base: Base) -> None:
        self.clear()
        self.warm_up(base)

    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        remove(self.archive)
        reset_peak(self.daemon)
        output = [f"--output=type=oci,dest={self.archive}"] if archive else []
        built = timed(*self.build_command(recipe.context, self.dockerfile(recipe).parent), *output)
        peak = max(built.peak, peak_of(self.daemon))
        return Build(None, built.seconds if archive else None, peak, buildkit_steps(built.stderr))
