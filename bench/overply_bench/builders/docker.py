"""The distribution's Docker, with its built-in BuildKit, as a private daemon."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import registry
from ..fixtures import Base
from ..process import Timing, Word, peak_of, reset_peak, serving, watched
from .builder import IMAGE, Build, Recipe, Runner, buildkit_steps

HOST = "unix:///run/bench-docker.sock"


class Docker(Runner):
    @contextmanager
    def running(self, settings: str = "{}") -> Iterator[None]:
        (self.home / "daemon.json").write_text(settings)
        dockerd: list[Word] = ["dockerd", "--host", HOST, "--config-file", self.home / "daemon.json"]
        dockerd += ["--data-root", self.home / "data", "--exec-opt", "native.cgroupdriver=cgroupfs"]
        dockerd += ["--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        with serving(dockerd, lambda log: "API listen on" in log) as self._daemon:
            yield

    def command(self) -> list[Word]:
        return ["env", "DOCKER_BUILDKIT=1", self.program, "--config", self.home / "client", "--host", HOST]

    def clear(self) -> None:
        self.call("system", "prune", "--all", "--force", "--volumes")

    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        """This Docker's only registry cache is the one inside the image."""
        options: list[Word] = ["--progress=plain", "-t", image, "-f", self.dockerfile(recipe)]
        options += [f"--cache-from={image}", "--build-arg=BUILDKIT_INLINE_CACHE=1"] if cache else []
        built = watched(*self.command(), "build", *options, recipe.context, daemon=self._daemon)
        return built.then(watched(*self.command(), "push", image, daemon=self._daemon))

    def reset(self, base: Base) -> None:
        super().reset(base)
        self._base = base

    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        reset_peak(self._daemon)
        options: list[Word] = ["--progress=plain", "-t", IMAGE, "-f", self.dockerfile(recipe)]
        built = self.call("build", *options, recipe.context)
        archived = built.seconds + self._compress() if archive else None
        return Build(built.seconds, archived, max(built.peak, peak_of(self._daemon)), buildkit_steps(built.stderr))

    def _compress(self) -> float:
        """This Docker writes gzip layers only when it pushes. The base goes first, and is not timed."""
        with registry.empty_registry(registry.TARGET, self.home):
            self.call("tag", self._base.name, f"{IMAGE}-base")
            self.call("push", f"{IMAGE}-base")
            return self.call("push", IMAGE).seconds
