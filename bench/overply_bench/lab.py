"""What every suite works with: fixtures, builders, a scratch directory and the number of rounds."""

import os
import platform
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from . import registry, tools
from .builders import Buildah, Builder, BuildKit, Docker, Kaniko, Overply
from .fixtures import Base, Fixtures
from .process import fresh_directory, log, remove, run
from .results import OVERPLY

Peer = TypeVar("Peer", bound=Builder)
NO_POOL = "Overply without the pool"
PEER_PROGRAMS = ["docker", "buildah", "buildkitd", "kaniko", "fuse-overlayfs", "dive"]


class Lab:
    def __init__(self, cache: Path, scale: float, rounds: int, patience: float, with_peers: bool) -> None:
        self.cache = cache
        self.fixtures = Fixtures(cache, scale)
        self.rounds = rounds
        #: For the slowest peers and the largest cases.
        self.slow_rounds = max(1, rounds // 3)
        self.patience = patience
        self.with_peers = with_peers
        self._spent: dict[str, float] = {}
        self._cleanup = ExitStack()

    def download(self) -> None:
        """Everything that needs the network, which the suites do not have."""
        self.cache.mkdir(parents=True, exist_ok=True)
        self.fixtures.debian()
        if self.with_peers:
            tools.install_conda_peers(self.cache)

    def open(self, work: Path, binary: Path) -> None:
        self.work = work / "suite"
        # The ordinary user may not be able to reach the original.
        self._binary = Path(shutil.copy(binary, work / "overply"))

    @contextmanager
    def session(self) -> Iterator[None]:
        """One suite's lifetime: its builders stop, and its files go."""
        fresh_directory(self.work)
        self._spent.clear()
        with self._cleanup:
            self._cleanup.callback(remove, self.work)
            yield

    def turns(self, builders: Sequence[Peer]) -> Iterator[Peer]:
        """One round. A builder that has used up the patience in this suite sits it out, which bounds a run's length."""
        for builder in builders:
            spent, start = self._spent.get(builder.name, 0), time.monotonic()
            if spent <= self.patience:
                yield builder
                self._spent[builder.name] = spent + time.monotonic() - start

    def describe(self) -> dict[str, str]:
        processor = run("lscpu").partition("Model name:")[2].splitlines()[0].strip()
        filesystem = run("findmnt", "-no", "FSTYPE", "--target", self.cache).split()[0]
        setting = {
            "Machine": f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {platform.release()}, {filesystem}",
            "Rounds": f"{self.rounds}; {self.slow_rounds} for the slowest peers and the largest cases; "
            f"no further round for a builder that has taken {self.patience:g} s in a suite",
            OVERPLY: run(self._binary, "--version").strip(),
        }
        for name in PEER_PROGRAMS:
            if program := self.peer_program(name):
                lines = run(program, "version" if name == "kaniko" else "--version").splitlines()
                setting[name] = next((line for line in lines if line.startswith(name)), lines[0]).strip()
        if self.fixtures.scale != 1:
            setting["Scale"] = f"{self.fixtures.scale:g}: sizes differ from their labels, and verdicts mean little"
        return setting

    def peer_program(self, name: str) -> Path | None:
        return tools.find(self.cache, name) if self.with_peers else None

    def overply(self, name: str = OVERPLY, *settings: str, rootless: bool = False) -> Overply:
        return Overply(name, self._binary, self._home(name), list(settings), rootless)

    def overply_without_pool(self) -> Overply:
        return self.overply(NO_POOL, "OVERPLY_POOL=off")

    def docker(self) -> list[Docker]:
        """Each peer comes as a list, empty when it takes no part."""
        return self._start(Docker, "Docker", "docker")

    def buildah(self, rootless: bool = False) -> list[Buildah]:
        program, name = self.peer_program("buildah"), "rootless Buildah" if rootless else "Buildah"
        return [Buildah(name, program, self._home(name), rootless)] if program else []

    def optional_peers(self) -> list[Builder]:
        """Builders that no package provides. They pull their base from the source registry."""
        return [*self._start(BuildKit, "BuildKit", "buildkitd"), *self._start(Kaniko, "Kaniko", "kaniko")]

    def serve(self, base: Base) -> None:
        self._cleanup.enter_context(registry.empty_registry(registry.SOURCE, self.work))
        run("skopeo", "copy", "--dest-tls-verify=false", f"oci-archive:{base.archive}", f"docker://{base.name}")

    def _start(self, kind: type[Peer], name: str, program_name: str) -> list[Peer]:
        program = self.peer_program(program_name)
        if program is None:
            if self.with_peers:
                log(f"{name} takes no part: {program_name} is not on PATH")
            return []
        builder = kind(name, program, self._home(name))
        self._cleanup.enter_context(builder.running())
        return [builder]

    def _home(self, name: str) -> Path:
        return fresh_directory(self.work / "".join(filter(str.isalnum, name.lower())))
