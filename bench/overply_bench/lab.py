"""What every suite works with: fixtures, builders, a scratch directory and the number of rounds."""

import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import disk, registry, tools
from .builders import Buildah, Builder, BuildKit, Docker, Kaniko, Overply
from .fixtures import Base, Fixtures
from .process import fresh_directory, log, remove, run
from .results import OVERPLY, show

Peer = TypeVar("Peer", bound=Builder)
NO_POOL = "Overply without the pool"
#: Each peer's program, and its name in `--peers`.
PEER_PROGRAMS = {
    "docker": "docker",
    "buildah": "buildah",
    "buildkitd": "buildkit",
    "kaniko": "kaniko",
    "fuse-overlayfs": "fuse-overlayfs",
    "dive": "dive",
}
ROUNDS = 3


@dataclass(frozen=True)
class Plan:
    rounds: int
    #: None leaves the choice to each suite.
    peers: list[str] | None
    skipped: list[str]
    cheap_flush: bool


class Lab:
    def __init__(self, cache: Path, scale: float, plan: Plan) -> None:
        self.cache = cache
        self.fixtures = Fixtures(cache, scale)
        self.plan = plan
        self.rounds = plan.rounds
        self._served: set[Base] = set()
        self._cleanup = ExitStack()

    def download(self) -> None:
        """What all suites need from the network, which they do not have."""
        self.cache.mkdir(parents=True, exist_ok=True)
        self.fixtures.debian()
        if any(map(self._takes_part, tools.CONDA_PACKAGES)):
            tools.install_from_conda(self.cache, tools.CONDA_PACKAGES)

    def open(self, work: Path, binary: Path) -> None:
        self._stores = disk.in_memory(work / "memory") if self.plan.cheap_flush else work
        self.work = self._stores / "suite"
        # The ordinary user may not be able to reach the original.
        self.binary = Path(shutil.copy(binary, work / "overply"))

    @contextmanager
    def session(self) -> Iterator[None]:
        """One suite's lifetime: its builders stop, and its files go."""
        fresh_directory(self.work)
        self._served.clear()
        with self._cleanup:
            self._cleanup.callback(remove, self.work)
            yield

    def wants(self, case: str) -> bool:
        return case not in self.plan.skipped

    def describe(self) -> dict[str, str]:
        processor = run("lscpu").partition("Model name:")[2].splitlines()[0].strip()
        filesystem = run("findmnt", "-no", "FSTYPE", "--target", self._stores).split()[0]
        flush = f"where a flush takes {show(disk.flush_seconds(self._stores), 'seconds')}"
        setting = {
            "Machine": f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {platform.release()}",
            "Stores": f"{filesystem}{' in memory' if self.plan.cheap_flush else ''}, {flush}",
            "Rounds": f"{self.rounds}{'' if self.rounds >= ROUNDS else ': too few to publish'}",
            OVERPLY: run(self.binary, "--version").strip(),
        }
        for name in PEER_PROGRAMS:
            if program := self.peer_program(name):
                lines = run(program, "version" if name == "kaniko" else "--version").splitlines()
                setting[name] = next((line for line in lines if line.startswith(name)), lines[0]).strip()
        if self.plan.skipped:
            setting["Left out"] = ", ".join(self.plan.skipped)
        if self.fixtures.scale != 1:
            setting["Scale"] = f"{self.fixtures.scale:g}: sizes differ from their labels, and verdicts mean little"
        return setting

    def peer_program(self, name: str) -> Path | None:
        return tools.find(self.cache, name) if self._takes_part(name) else None

    def overply(self, name: str = OVERPLY, *settings: str, rootless: bool = False) -> Overply:
        return Overply(name, self.binary, self.home(name), list(settings), rootless)

    def overply_without_pool(self) -> list[Overply]:
        return [self.overply(NO_POOL, "OVERPLY_POOL=off")] if self.wants("no-pool") else []

    def docker(self) -> list[Docker]:
        """Each peer comes as a list, empty when it takes no part."""
        return self._peer(Docker, "Docker", "docker")

    def buildah(self, rootless: bool = False) -> list[Buildah]:
        program, name = self.peer_program("buildah"), "rootless Buildah" if rootless else "Buildah"
        return [Buildah(name, program, self.home(name), rootless)] if program else []

    def buildkit(self) -> list[BuildKit]:
        """It pulls its base from the source registry, as Kaniko does."""
        return self._peer(BuildKit, "BuildKit", "buildkitd")

    def kaniko(self) -> list[Kaniko]:
        return self._peer(Kaniko, "Kaniko", "kaniko")

    def serve(self, base: Base) -> None:
        """Puts `base` into the source registry, which starts with the first."""
        if not self._served:
            self.keep(registry.empty_registry(registry.SOURCE, self.work))
        if base not in self._served:
            run("skopeo", "copy", "--dest-tls-verify=false", f"oci-archive:{base.archive}", f"docker://{base.name}")
            self._served.add(base)

    def keep(self, server: AbstractContextManager[object]) -> None:
        """Keeps a server up until the suite ends."""
        self._cleanup.enter_context(server)

    def start(self, builder: Peer) -> Peer:
        self.keep(builder.running())
        return builder

    def home(self, name: str) -> Path:
        return fresh_directory(self.work / "".join(filter(str.isalnum, name.lower())))

    def _takes_part(self, program_name: str) -> bool:
        """A program that is no peer, such as a client, always does."""
        peers = self.plan.peers
        return peers is None or program_name not in PEER_PROGRAMS or PEER_PROGRAMS[program_name] in peers

    def _peer(self, kind: type[Peer], name: str, program_name: str) -> list[Peer]:
        program = self.peer_program(program_name)
        if program is None and self._takes_part(program_name):
            log(f"{name} takes no part: {program_name} is not on PATH")
        return [self.start(kind(name, program, self.home(name)))] if program else []
