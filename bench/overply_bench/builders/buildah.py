"""Buildah, with a layer per step, as root or as the ordinary user."""

import json
import resource
from collections.abc import Callable
from pathlib import Path

from ..fixtures import Base
from ..isolation import as_ordinary_user
from ..process import Timing, Word, fresh_directory, remove, timed, watched
from .builder import IMAGE, Build, Builder, Recipe


class Buildah(Builder):
    def __init__(self, name: str, program: Path, home: Path, rootless: bool) -> None:
        super().__init__(name, program, home)
        # It keeps cache mounts under TMPDIR.
        self._prefix = [*(as_ordinary_user(home) if rootless else []), "env", f"TMPDIR={home}/tmp"]
        # The bases are local files, which carry no signatures.
        (home / "policy.json").write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))

    def _call(self, verb: str, *words: Word, measure: Callable[..., Timing] = timed) -> Timing:
        store: list[Word] = ["--storage-driver=overlay", "--root", self.home / "store", "--runroot", self.home / "run"]
        policy = f"--signature-policy={self.home}/policy.json"
        # Its mounts stay behind otherwise.
        return measure("unshare", "--mount", *self._prefix, self.program, *store, verb, policy, *words)

    def _build_options(self, recipe: Recipe, image: str) -> list[Word]:
        options = ["--layers", "--isolation=chroot", "-t", image]
        # Buildah's default limits can exceed what this process may grant.
        for name, kind in [("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)]:
            options.append("--ulimit={0}={1}:{1}".format(name, resource.getrlimit(kind)[1]))
        return [*options, "-f", self.dockerfile(recipe), recipe.context]

    def clear(self) -> None:
        remove(self.home / "store", self.home / "run")
        fresh_directory(self.home / "tmp").chmod(0o777)

    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        options = ["--tls-verify=false", "--jobs=0"]
        if cache:
            # It takes a repository, and chooses the tags.
            options += [f"--cache-{way}={cache.rpartition(':')[0]}" for way in ["from", "to"]]
        built = self._call("build", *options, *self._build_options(recipe, image), measure=watched)
        return built.then(self._call("push", "--tls-verify=false", image, measure=watched))

    def reset(self, base: Base) -> None:
        self.clear()
        self._call("pull", f"docker-archive:{base.archive}")
        self.warm_up(base)

    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        built = self._call("build", *self._build_options(recipe, IMAGE))
        if not archive:
            return Build(built.seconds, None, built.peak)
        remove(self.archive)
        pushed = self._call("push", IMAGE, f"oci-archive:{self.archive}")
        return Build(built.seconds, built.seconds + pushed.seconds, max(built.peak, pushed.peak))
