"""The move experiment as a real unprivileged user with subordinate ids."""

from .. import archive, experiment
from ..lab import Lab
from ..results import OVERPLY, Results
from .move import COLD_ARCHIVED, COLD_STORED, cold_build


def perform(lab: Lab, results: Results) -> None:
    recipe = experiment.recipe(lab.fixtures, experiment.MOVE)
    overply, peers = lab.overply(OVERPLY, rootless=True), lab.buildah(rootless=True)
    for _ in range(lab.rounds):
        cold_build(lab, results, overply, recipe, to_gzip=False)
        cold_build(lab, results, overply, recipe, to_gzip=True)
        for peer in peers:
            cold_build(lab, results, peer, recipe, to_gzip=True)
    with archive.opened(overply.archive) as layout:
        experiment.check_moved(recipe.context, layout.unpack())


def judge(results: Results) -> None:
    results.expect_faster(COLD_STORED, "rootless Buildah", 4)
    results.expect_faster(COLD_ARCHIVED, "rootless Buildah", 4)
