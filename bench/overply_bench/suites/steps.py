"""The move experiment's variants, and the cost of a step as such."""

from .. import archive, experiment
from ..builders import Overply, Recipe
from ..lab import Lab
from ..process import check, fresh_directory, read_into_cache, run
from ..results import OVERPLY, Measure, Results

COPY = Measure("the RUN cp -R step")
CHOWN = Measure("the RUN chown -R step")
TRIVIAL = Measure("30 trivial RUN steps")
SIZE_ALONE = Measure("layers with COPY alone", "bytes")
SIZE_MOVED = Measure("layers with mv", "bytes")
SIZE_CHOWNED = Measure("layers with chown -R", "bytes")
CASES = ["tree", "sizes"]


def measure_sizes(lab: Lab, results: Results, overply: Overply) -> None:
    for measure, commands in [(SIZE_ALONE, []), (SIZE_MOVED, [experiment.MOVE]), (SIZE_CHOWNED, [experiment.CHOWN])]:
        recipe = experiment.recipe(lab.fixtures, *commands)
        overply.build(recipe, archive=True)
        with archive.opened(overply.archive) as layout:
            results.add(measure, OVERPLY, layout.built_size())
            if measure == SIZE_CHOWNED:
                code = layout.unpack() / experiment.CODE.lstrip("/")
                run("diff", "-rq", recipe.context, code)
                check(not run("find", code, "!", "-uid", "1000"), "chown -R did not reach every file")


def perform(lab: Lab, results: Results) -> None:
    base = lab.fixtures.debian()
    # cp only reads the tree, so chown still finds all of it in a lower layer.
    variants = experiment.recipe(lab.fixtures, experiment.COPY, experiment.CHOWN)
    steps = [f"RUN echo {number} >/step{number}" for number in range(30)]
    trivial = Recipe(fresh_directory(lab.work / "empty"), [f"FROM {base.name}", *steps])
    overply = lab.overply()
    builders = [overply, *lab.docker()]
    for _ in range(lab.rounds):
        for builder in builders:
            builder.reset(base)
            build = builder.build(trivial)
            check(sum("RUN" in text for text in build.steps) == len(steps), f"{builder.name} skipped steps")
            results.add(TRIVIAL, builder.name, build.stored or 0)
            if not lab.wants("tree"):
                continue
            read_into_cache(variants.context)
            build = builder.build(variants)
            results.add(COPY, builder.name, build.step(experiment.COPY))
            results.add(CHOWN, builder.name, build.step(experiment.CHOWN))
    if lab.wants("sizes"):
        measure_sizes(lab, results, overply)


def judge(results: Results) -> None:
    results.expect_faster(TRIVIAL, "Docker", 2)
    results.expect_faster(COPY, "Docker", 1)
    results.expect_faster(CHOWN, "Docker", 4)
    results.expect_growth(SIZE_MOVED, SIZE_ALONE, 1.05)
    results.expect_growth(SIZE_CHOWNED, SIZE_ALONE, 1.05)
