"""The analysis commands, on the move experiment as Docker would layer it."""

from .. import experiment
from ..lab import Lab
from ..process import check, read_into_cache, timed
from ..results import OVERPLY, Measure, Results

EXPLAIN = Measure("analysing the image")
PEAK = Measure("peak memory", "bytes")
LINT = Measure("lint, with the context")


def perform(lab: Lab, results: Results) -> None:
    recipe = experiment.recipe(lab.fixtures, experiment.MOVE)
    overply, dive = lab.overply(), lab.peer_program("dive")
    overply.reset(lab.fixtures.debian())
    overply.build(recipe, True, "--layers=keep")
    for _ in range(lab.rounds):
        timings = {OVERPLY: overply.call("explain", f"docker-archive:{overply.archive}")}
        check("moved" in timings[OVERPLY].stdout, "explain did not find the moved files")
        if dive:
            timings["dive"] = timed(
                dive, "--ci", "--highestUserWastedPercent=disabled", f"docker-archive://{overply.archive}"
            )
        for subject, timing in timings.items():
            results.add(EXPLAIN, subject, timing.seconds)
            results.add(PEAK, subject, timing.peak)
        read_into_cache(recipe.context)
        linted = overply.call("lint", "--fail-on=never", "-f", overply.dockerfile(recipe), recipe.context)
        check("mv" in linted.stdout, "lint did not find the mv")
        results.add(LINT, OVERPLY, linted.seconds)


def judge(results: Results) -> None:
    results.expect_faster(EXPLAIN, "dive", 1)
    results.expect_within(PEAK, "dive", 1)
    results.expect_under(LINT, 1)
