"""`doctor --docker` on a Docker with and without each setting that it recommends."""

import json

from ..builders.docker import HOST, Docker
from ..lab import Lab
from ..process import check, fresh_directory, run
from ..results import Measure, Results
from .mounts import mounted

MEASURES = {
    "create": Measure("creating the container"),
    "mv": Measure("mv of 1,000 files"),
    "chown": Measure("chown -R of 1,000 files"),
    "first_write": Measure("first append, 128 MiB"),
}
#: Each subject's storage driver, and whether its data root is on XFS.
DAEMONS = {"vfs": ("vfs", False), "overlay2": ("overlay2", False), "overlay2 on XFS": ("overlay2", True)}


def measure(lab: Lab, results: Results, subject: str, is_on_xfs: bool) -> None:
    report = json.loads(run("env", f"DOCKER_HOST={HOST}", lab.binary, "doctor", "--docker", "--json"))
    remedies = [remedy["name"] for remedy in report["remedies"]]
    check(not (is_on_xfs and "reflink" in remedies), f"doctor did not find the reflinks of {subject}")
    for field, figure in MEASURES.items():
        results.add(figure, subject, report["layers"][field])
        if subject == "overlay2":
            results.add(figure, "overlay2, in a volume", report["volume"][field])


def perform(lab: Lab, results: Results) -> None:
    program = lab.peer_program("docker")
    if program is None:
        raise LookupError("this suite needs Docker")
    run("truncate", "--size=8G", disk := lab.work / "xfs.img")
    run("mkfs.xfs", "-q", "-m", "reflink=1", disk)
    with mounted(lab.work / "xfs", "-o", "loop", disk) as xfs:
        for subject, (driver, is_on_xfs) in DAEMONS.items():
            home = fresh_directory((xfs if is_on_xfs else lab.work) / "docker")
            with Docker(subject, program, home).running(json.dumps({"storage-driver": driver})):
                for _ in range(lab.rounds):
                    measure(lab, results, subject, is_on_xfs)
