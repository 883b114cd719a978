"""A stand-alone BuildKit (`buildkitd` and `buildctl`), newer than the one inside the distribution's Docker."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..fixtures import Base
from ..process import Timing, Word, peak_of, remove, reset_peak, serving, timed
from .builder import Build, Builder, Recipe, buildkit_steps

ADDRESS = "--addr=unix:///run/bench-buildkit.sock"


class BuildKit(Builder):
    @contextmanager
    def running(self) -> Iterator[None]:
        daemon: list[Word] = [self.program, ADDRESS, "--root", self.home / "data", "--containerd-worker=false"]
        with serving([*daemon, "--oci-worker-net=host"], lambda log: "running server on" in log) as self._daemon:
            yield

    def _call(self, *words: Word) -> Timing:
        return timed(self.program.with_name("buildctl"), ADDRESS, *words)

    def reset(self, base: Base) -> None:
        self._call("prune", "--all")
        self.warm_up(base)

    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        remove(self.archive)
        reset_peak(self._daemon)
        inputs = [f"--local=context={recipe.context}", f"--local=dockerfile={self.dockerfile(recipe).parent}"]
        output = [f"--output=type=oci,dest={self.archive}"] if archive else []
        built = self._call("build", "--progress=plain", "--frontend=dockerfile.v0", *inputs, *output)
        peak = max(built.peak, peak_of(self._daemon))
        return Build(None, built.seconds if archive else None, peak, buildkit_steps(built.stderr))
