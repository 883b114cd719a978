"""Kaniko's static executor, on PATH as `kaniko`. It takes over the root that it runs in, so it gets its own."""

import shutil

from ..fixtures import Base
from ..process import Timing, Word, fresh_directory, shell, timed, watched
from .builder import Build, Builder, Recipe

ENTER = """
mount -t proc proc "$1/proc"
mount --bind "$1/etc/hosts" "$1/etc/hosts"
mount --rbind /dev "$1/dev"
mount --bind -o ro "$2" "$1/kaniko/context"
exec chroot "$1" /kaniko/executor "${@:3}"
"""


class Kaniko(Builder):
    has_cache = False

    def reset(self, base: Base) -> None:
        """Kaniko keeps nothing: every build unpacks its base."""

    def clear(self) -> None:
        """Each command gets a new root."""

    def executor(self, recipe: Recipe) -> list[Word]:
        """Makes a root, and returns the words that build in it."""
        root = fresh_directory(self.home / "root")
        for directory in ["proc", "dev", "etc", "kaniko/context"]:
            (root / directory).mkdir(parents=True)
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        shutil.copy(self.program, root / "kaniko/executor")
        shutil.copy(self.dockerfile(recipe), root / "kaniko/Recipe")
        options = ["--force", "--context=/kaniko/context", "--dockerfile=/kaniko/Recipe"]
        return ["unshare", "--mount", *shell(ENTER, root, recipe.context, *options)]

    def push(self, recipe: Recipe, image: str, cache: str | None) -> Timing:
        options = ["--cache=true", f"--cache-repo={cache.rpartition(':')[0]}"] if cache else []
        return watched(*self.executor(recipe), f"--destination={image}", *options)

    def build(self, recipe: Recipe, archive: bool = False) -> Build:
        built = timed(*self.executor(recipe), "--no-push", "--oci-layout-path=/kaniko/out")
        return Build(None, built.seconds, built.peak)
