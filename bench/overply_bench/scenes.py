"""A day in the life of a project: five builds, each from the command to the image in a registry.

A builder plays them in order, and each starts from what the one before left.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from . import network, package_server, registry
from .builders import Builder, Recipe
from .fixtures import App
from .lab import Lab
from .process import Failure, fresh_directory, log, run
from .projects import Project, Revision, command_seconds
from .results import Measure, Results


@dataclass(frozen=True)
class Scene:
    #: Its name in `--skip`.
    case: str
    title: str
    change: Literal["source", "dependency"] | None
    #: On a fresh machine, with the cache in the registry.
    is_ci: bool = False


COLD = Scene("cold", "fresh machine, no cache", None)
EDITED = Scene("edit", "one source file edited", "source")
UNCHANGED = Scene("unchanged", "nothing changed", None)
CI_EDITED = Scene("ci-edit", "registry cache, one source file edited", "source", is_ci=True)
CI_DEPENDENCY = Scene("ci-dependency", "registry cache, one dependency added", "dependency", is_ci=True)
ALL = (COLD, EDITED, UNCHANGED, CI_EDITED, CI_DEPENDENCY)
#: The cold build cannot be left out, because the others start from it.
CASES = [scene.case for scene in ALL if scene != COLD]


@dataclass(frozen=True)
class Measures:
    time: Measure
    commands: Measure
    uploaded: Measure
    downloaded: Measure
    packages: Measure
    peak: Measure


def measures(project: Project, scene: Scene) -> Measures:
    name = f"{project.name}, {scene.title}"
    sizes = ["uploaded", "downloaded", "packages downloaded", "peak memory"]
    return Measures(
        Measure(name), Measure(f"{name}: RUN commands"), *(Measure(f"{name}: {size}", "bytes") for size in sizes)
    )


def serve(lab: Lab, projects: Sequence[Project]) -> None:
    """Serves the bases and the dependencies until the suite ends."""
    served = fresh_directory(lab.work / "packages")
    for app in {lab.fixtures.app(project.fixture) for project in projects}:
        lab.serve(app.base)
        (served / app.name).symlink_to(app.packages)
    lab.keep(package_server.running(served))


def _measure(results: Results, rows: Measures, builder: Builder, recipe: Recipe, image: str, cache: str | None) -> None:
    received = {"downloaded": registry.SOURCE_PORT, "packages": network.PACKAGE_PORT}
    with network.counting({"uploaded": registry.SOURCE_PORT}, received) as traffic:
        timing = builder.push(recipe, image, cache)
    for row, value in [
        (rows.time, timing.seconds),
        (rows.commands, command_seconds(timing.stdout + timing.stderr)),
        (rows.uploaded, traffic["uploaded"]),
        (rows.downloaded, traffic["downloaded"]),
        (rows.packages, traffic["packages"]),
        (rows.peak, timing.peak),
    ]:
        results.add(row, builder.name, value)


def fresh_repository(app: App) -> str:
    """In a repository of its own, no blob of an earlier round or of another builder counts as uploaded."""
    repository = f"{registry.SOURCE}/app-{time.time_ns()}"
    # Not every builder mounts the base's layer from another repository, and a real one has it after its first push.
    insecure = ["--src-tls-verify=false", "--dest-tls-verify=false"]
    run("skopeo", "copy", *insecure, f"docker://{app.base.name}", f"docker://{repository}:base")
    return repository


def play(lab: Lab, results: Results, project: Project, builder: Builder, scenes: Sequence[Scene], verify: bool) -> None:
    app, context, revision = lab.fixtures.app(project.fixture), lab.work / "checkout", Revision()
    recipe = project.check_out(app, context, revision)
    repository = fresh_repository(app)
    image, cache = f"{repository}:latest", None
    builder.clear()
    for scene in scenes:
        if scene.is_ci and cache is None:
            # The job before, which is not measured.
            builder.push(recipe, image, cache := f"{repository}:cache")
        if scene.change == "source":
            revision = replace(revision, stamp=f"edit-{time.time_ns()}")
            project.edit(app, context, revision)
        elif scene.change == "dependency":
            revision = replace(revision, has_addition=True)
        if scene.is_ci:
            builder.clear()
            project.check_out(app, context, revision)
        _measure(results, measures(project, scene), builder, recipe, image, cache)
        if verify and scene != UNCHANGED:
            project.verify(image, revision)


def perform(
    lab: Lab, results: Results, projects: Sequence[Project], builders: Sequence[Builder], scenes: Sequence[Scene] = ALL
) -> None:
    """The builders alternate. The images of the first round are pulled, unpacked and run."""
    serve(lab, projects)
    later = [scene for scene in scenes if scene != COLD and lab.wants(scene.case)]
    for number in range(lab.rounds):
        for project in projects:
            for builder in builders:
                possible = [scene for scene in later if scene.is_ci or builder.has_cache]
                try:
                    play(lab, results, project, builder, [COLD, *possible], verify=number == 0)
                except Failure as failure:
                    results.failure = f"{builder.name} failed on {project.name}, and the others went on: {failure}"
                    log(results.failure)
