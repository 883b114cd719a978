"""`--reuse-steps` on the ordinary projects, written with `COPY . .` first."""

import time
from pathlib import Path

from .. import scenes
from ..builders import Builder
from ..lab import Lab
from ..process import check
from ..projects import Project, Revision
from ..results import OVERPLY, Measure, Results
from .move import PEERS
from .projects import PROJECTS

CASES = [*PROJECTS]
WITHOUT_FLAG = "Overply without the flag"
CAREFUL = "Overply on the careful Dockerfile"
FIRST, UNREAD, SOURCE = "first build", "a file that no step reads edited", "a source file edited"


def measure(project: Project, scene: str) -> Measure:
    return Measure(f"{project.name}, {scene}")


class Checkout:
    """One builder's copy of a project, and the repository that it pushes to."""

    def __init__(self, lab: Lab, project: Project, builder: Builder) -> None:
        self.project, self.builder, self.revision = project, builder, Revision()
        self.app = lab.fixtures.app(project.fixture)
        self.context: Path = lab.work / "checkouts" / builder.home.name
        self.recipe = project.check_out(self.app, self.context, self.revision)
        self.image = f"{scenes.fresh_repository(self.app)}:latest"
        builder.clear()
        self.first_seconds = self.edit_readme()

    def edit_readme(self) -> float:
        (self.context / "README.md").write_text(f"Revision {time.time_ns()}\n")
        return self._push()

    def edit_source(self) -> float:
        self.revision = Revision(f"edit-{time.time_ns()}")
        self.project.edit(self.app, self.context, self.revision)
        return self._push()

    def _push(self) -> float:
        timing = self.builder.push(self.recipe, self.image, None)
        check("no step is reused" not in timing.stderr, f"steps cannot be observed here:\n{timing.stderr[-1000:]}")
        return timing.seconds


def perform(lab: Lab, results: Results) -> None:
    projects = [project for case, project in PROJECTS.items() if lab.wants(case)]
    scenes.serve(lab, projects)
    reusing, plain = lab.overply(OVERPLY, "OVERPLY_REUSE_STEPS=1"), lab.overply(WITHOUT_FLAG)
    careful_builder = lab.overply(CAREFUL)
    peer_builders: list[Builder] = [*lab.buildkit()] or [*lab.docker(), *lab.buildah()]
    for project in projects:
        careless = project.careless()
        # These only play edits, so their one first build serves every round.
        careful = Checkout(lab, project, careful_builder)
        peers = [Checkout(lab, careless, builder) for builder in peer_builders]
        for number in range(lab.rounds):
            results.add(measure(project, FIRST), WITHOUT_FLAG, Checkout(lab, careless, plain).first_seconds)
            ours = Checkout(lab, careless, reusing)
            results.add(measure(project, FIRST), OVERPLY, ours.first_seconds)
            for checkout in [ours, *peers]:
                results.add(measure(project, UNREAD), checkout.builder.name, checkout.edit_readme())
            for checkout in [ours, careful]:
                results.add(measure(project, SOURCE), checkout.builder.name, checkout.edit_source())
            if number == 0:
                project.verify(ours.image, ours.revision)


def judge(results: Results) -> None:
    for project in PROJECTS.values():
        results.expect_fastest(measure(project, UNREAD), PEERS, 20)
        results.expect_within(measure(project, SOURCE), CAREFUL, 1.3)
        results.expect_within(measure(project, FIRST), WITHOUT_FLAG, 1.25)
