"""The same buildx client against `overply serve` and against BuildKit, beside `overply build`."""

import time

from .. import archive, experiment, registry, scenes, tools
from ..builders import Builder
from ..builders.buildx import Buildx, BuildxOverply, transfer_seconds
from ..fixtures import Fixtures
from ..lab import Lab
from ..process import Failure, read_into_cache
from ..results import OVERPLY, Measure, Results, Target
from .projects import PROJECTS
from .projects import download as download_projects

SERVED, BUILDKIT = "buildx with Overply", "buildx with BuildKit"
MOVE_COLD = Measure("the move experiment, fresh machine, to a registry")
MOVE_EDITED = Measure("the move experiment, one file edited, to a registry")
CASES = ["move", *PROJECTS]
EXTRA_SECONDS = 0.15


def download(fixtures: Fixtures) -> None:
    download_projects(fixtures)
    if not tools.find(fixtures.cache, "docker-buildx"):
        tools.install_from_conda(fixtures.cache, ["docker-buildx"])


def transfer(measure: Measure) -> Measure:
    return Measure(f"{measure.name}: the context's transfer")


def move(lab: Lab, results: Results, builder: Builder, verify: bool) -> None:
    recipe, image = experiment.recipe(lab.fixtures, experiment.MOVE), f"{registry.SOURCE}/moved-{time.time_ns()}"
    builder.clear()
    for measure in [MOVE_COLD, MOVE_EDITED]:
        experiment.edit_one_file(recipe.context)
        read_into_cache(recipe.context)
        timing = builder.push(recipe, image, None)
        results.add(measure, builder.name, timing.seconds)
        if (seconds := transfer_seconds(timing.stderr)) is not None:
            results.add(transfer(measure), builder.name, seconds)
    if verify:
        with archive.pulled(image, lab.work / "pulled") as layout:
            experiment.check_moved(recipe.context, layout.unpack())


def perform(lab: Lab, results: Results) -> None:
    client, buildkitd = lab.peer_program("docker-buildx"), lab.peer_program("buildkitd")
    if client is None:
        raise Failure("docker-buildx is not on PATH")
    builders: list[Builder] = [lab.overply(), lab.start(BuildxOverply(SERVED, lab.binary, lab.home(SERVED), client))]
    if buildkitd:
        builders.append(lab.start(Buildx(BUILDKIT, buildkitd, lab.home(BUILDKIT), client)))
    if projects := [project for case, project in PROJECTS.items() if lab.wants(case)]:
        scenes.perform(lab, results, projects, builders, scenes=[scenes.COLD, scenes.EDITED])
    if lab.wants("move"):
        lab.serve(lab.fixtures.debian())
        for number in range(lab.rounds):
            for builder in builders:
                move(lab, results, builder, verify=number == 0 and builder.name == SERVED)


def expect_little_extra(results: Results, measure: Measure) -> None:
    """A project's context is small, so its transfer is not even subtracted."""
    served, direct = results.median(measure, SERVED), results.median(measure, OVERPLY)
    sending = results.median(transfer(measure), SERVED) or 0
    extra = None if served is None or direct is None else served - sending - direct
    name = f"{measure.name}: more than overply build"
    results.targets.append(Target(name, "seconds", extra, "at most", EXTRA_SECONDS))


def judge(results: Results) -> None:
    for measure in [MOVE_COLD, MOVE_EDITED]:
        results.expect_fastest(measure, [BUILDKIT], 5, subject=SERVED)
        expect_little_extra(results, measure)
    for project in PROJECTS.values():
        rows = scenes.measures(project, scenes.EDITED)
        results.expect_fastest(rows.time, [BUILDKIT], 3, subject=SERVED, floor=rows.commands)
        expect_little_extra(results, rows.time)
