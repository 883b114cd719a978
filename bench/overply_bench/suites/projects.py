"""The loop that people run all day, on two ordinary projects."""

from .. import scenes
from ..builders import Builder
from ..fixtures import Fixtures
from ..lab import Lab
from ..projects import NPM, PYTHON, Project
from ..results import MB, Results
from .move import PEERS

PROJECTS = {"python": PYTHON, "npm": NPM}
CASES = [*PROJECTS, *scenes.CASES]
FACTORS = {scenes.COLD: 2.5, scenes.EDITED: 4, scenes.UNCHANGED: 5, scenes.CI_EDITED: 4, scenes.CI_DEPENDENCY: 2}
#: At most this many times BuildKit's upload, plus these bytes.
UPLOADS = {scenes.COLD: (1.05, 0), scenes.EDITED: (1.1, 64_000), scenes.CI_EDITED: (1.1, 64_000)}


def download(fixtures: Fixtures) -> None:
    for project in PROJECTS.values():
        fixtures.app(project.fixture)


def perform(lab: Lab, results: Results) -> None:
    builders: list[Builder] = [lab.overply(), *lab.buildkit()]
    # BuildKit is the fastest peer, so the others take part only on request or in its place.
    if lab.plan.peers or len(builders) == 1:
        builders += [*lab.docker(), *lab.buildah(), *lab.kaniko()]
    scenes.perform(lab, results, [project for case, project in PROJECTS.items() if lab.wants(case)], builders)


def judge_project(results: Results, project: Project) -> None:
    for scene, factor in FACTORS.items():
        rows = scenes.measures(project, scene)
        results.expect_fastest(rows.time, PEERS, factor, floor=rows.commands)
    for scene, (factor, allowance) in UPLOADS.items():
        uploaded = scenes.measures(project, scene).uploaded
        if (theirs := results.median(uploaded, "BuildKit")) is not None:
            results.expect_median_under(uploaded, theirs * factor + allowance)
    for scene in scenes.ALL:
        results.expect_under(scenes.measures(project, scene).peak, 150 * MB)


def judge(results: Results) -> None:
    for project in PROJECTS.values():
        judge_project(results, project)
    results.expect_under(scenes.measures(PYTHON, scenes.EDITED).uploaded, MB)
