"""Buildah, with a layer per step, as root or as the ordinary user."""

import json
import resource
from pathlib import Path

from ..fixtures import Base
from ..isolation import as_ordinary_user
from ..process import Timing, Word, remove, timed
from .builder import IMAGE, Build, Builder, Recipe


class Buildah(Builder):
    def __init__(self, name: str, program: Path, home: Path, rootless: bool) -> None:
        super().__init__(name, program, home)
        self._prefix = as_ordinary_user(home) if rootless else []
        # The bases are local files, which carry no signatures.
        (home / "policy.json").write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))

    def _call(self, verb: str, *words: Word) -> Timing:
        store: list[Word] = ["--storage-driver=overlay", "--root", self.home / "store", "--runroot", self.home / "run"]
        policy = f"--signature-policy={self.home}/policy.json"
        # Its mounts stay behind otherwise.
        return timed("unshare", "--mount", *self._prefix, self.program, *store, verb, policy, *words)

    def reset(self, base: Base) -> None:
        remove(self.home / "store", self.home / "run")
        self._call("pull", f"docker-archive:{base.archive}")
        self.warm_up(base)

    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        options = ["--layers", "--isolation=chroot", "-t", IMAGE]
        # Buildah's default limits can exceed what this process may grant.
        for name, kind in [("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)]:
            options.append("--ulimit={0}={1}:{1}".format(name, resource.getrlimit(kind)[1]))
        built = self._call("build", *options, "-f", self.dockerfile(recipe), recipe.context)
        if not archive:
            return Build(built.seconds, None, built.peak)
        remove(self.archive)
        pushed = self._call("push", IMAGE, f"oci-archive:{self.archive}")
        return Build(built.seconds, built.seconds + pushed.seconds, max(built.peak, pushed.peak))
