"""The in-place engine beside Kaniko, each as `/kaniko/executor` in a default container."""

import itertools
import re
import time

from .. import archive, experiment, registry, scenes, tools
from ..builders import Builder, Docker, Recipe
from ..builders.in_container import InContainer, KanikoInContainer
from ..lab import Lab
from ..process import Failure, Timing, check, fresh_directory, read_into_cache
from ..results import MB, OVERPLY, Measure, Results
from .projects import PROJECTS

KANIKO = "Kaniko"
MOVE = Measure("the move experiment, cold, to a registry")
STEP = Measure("a step that changes one file among 100,000")
PEAK = Measure("peak memory: the move experiment, 100,000 files or 1 GiB", "bytes")
FACTORS = {scenes.COLD: 2.5, scenes.CI_EDITED: 5}
CASES = ["move", "many-files", "large-file", *PROJECTS, scenes.CI_EDITED.case]
STEPS = 5


def push(results: Results, builder: Builder, recipe: Recipe) -> tuple[str, Timing]:
    image = f"{registry.SOURCE}/built-{time.time_ns()}"
    timing = builder.push(recipe, image, None)
    results.add(PEAK, builder.name, timing.peak)
    return image, timing


def move(lab: Lab, results: Results, builder: Builder, verify: bool) -> None:
    recipe = experiment.recipe(lab.fixtures, experiment.MOVE)
    read_into_cache(recipe.context)
    image, timing = push(results, builder, recipe)
    results.add(MOVE, builder.name, timing.seconds)
    if verify:
        with archive.pulled(image, lab.work / "pulled") as layout:
            experiment.check_moved(recipe.context, layout.unpack())


def on_debian(lab: Lab, *commands: str) -> Recipe:
    lines = [f"FROM {lab.fixtures.debian().name}", *(f"RUN {command}" for command in commands)]
    return Recipe(fresh_directory(lab.work / "empty"), lines)


def many_files(lab: Lab, results: Results, builder: Builder) -> None:
    """Each step prints the time, so a sample is all that lies between two commands."""
    directories = max(1, round(2000 * lab.fixtures.scale))
    fill = "for f in $(seq 50); do :>/files/$d/$f; done"
    create = f"for d in $(seq {directories}); do mkdir -p /files/$d && {fill}; done"
    changes = [f"date +at=%s.%N && echo {number} >/files/1/1" for number in range(STEPS + 1)]
    _, timing = push(results, builder, on_debian(lab, create, *changes))
    moments = sorted({float(moment) for moment in re.findall(r"at=(\d+\.\d{9})", timing.stdout + timing.stderr)})
    check(len(moments) == len(changes), f"{builder.name} skipped steps")
    for earlier, later in itertools.pairwise(moments):
        results.add(STEP, builder.name, later - earlier)


def perform(lab: Lab, results: Results) -> None:
    client = tools.find(lab.cache, "docker")
    if client is None:
        raise Failure("docker is not on PATH")
    docker = lab.start(Docker("Docker", client, lab.home("Docker")))
    overply = InContainer(OVERPLY, lab.binary, lab.home(OVERPLY), docker)
    builders: list[Builder] = [overply]
    if kaniko := lab.peer_program("kaniko"):
        builders.append(KanikoInContainer(KANIKO, kaniko, lab.home(KANIKO), docker))
    if projects := [project for case, project in PROJECTS.items() if lab.wants(case)]:
        scenes.perform(lab, results, projects, builders, list(FACTORS))
    lab.serve(lab.fixtures.debian())
    for number in range(lab.rounds if lab.wants("move") else 0):
        for builder in builders:
            move(lab, results, builder, verify=number == 0 and builder is overply)
    if lab.wants("many-files"):
        many_files(lab, results, overply)
    if lab.wants("large-file"):
        push(results, overply, on_debian(lab, f"head -c {lab.fixtures.mebibytes(1024)}M /dev/urandom >/large"))


def judge(results: Results) -> None:
    results.expect_faster(MOVE, KANIKO, 8)
    results.expect_median_under(STEP, 0.4)
    results.expect_under(PEAK, 150 * MB)
    for project, (scene, factor) in itertools.product(PROJECTS.values(), FACTORS.items()):
        rows = scenes.measures(project, scene)
        results.expect_fastest(rows.time, [KANIKO], factor, floor=rows.commands)
        results.expect_under(rows.peak, 150 * MB)
