"""COPY of a large tree, then one RUN that moves it."""

from .. import archive, experiment, floor
from ..builders import IMAGE, Build, Builder, Docker, Overply, Recipe
from ..fixtures.source_tree import TREES
from ..lab import NO_POOL, Lab
from ..process import Failure, check, read_into_cache, run
from ..results import MB, OVERPLY, Measure, Results, show

STEP = Measure("the RUN mv step")
COLD_STORED = Measure("cold build into the store")
COLD_ARCHIVED = Measure("cold build to gzip")
UNCHANGED = Measure("nothing changed, into the store")
EDITED_STORED = Measure("one file edited, into the store")
EDITED_ARCHIVED = Measure("one file edited, to gzip")
PEAK = Measure("peak memory", "bytes")
LAYERS = Measure("this build's layers", "bytes")
GZIP_LAYERS = Measure("the same under gzip -6", "bytes")
FLOOR = "the floor"
PEERS = ["Docker", "BuildKit", "Buildah", "Kaniko"]
CASES = ["store", "edit", "no-pool", "floor"]


def record(results: Results, builder: Builder, build: Build, stored: Measure, archived: Measure) -> None:
    for measure, seconds in [(stored, build.stored), (archived, build.archived)]:
        if seconds is not None:
            results.add(measure, builder.name, seconds)


def cold_build(lab: Lab, results: Results, builder: Builder, recipe: Recipe, to_gzip: bool) -> None:
    builder.reset(lab.fixtures.debian())
    read_into_cache(recipe.context)
    build = builder.build(recipe, to_gzip)
    if build.steps:
        results.add(STEP, builder.name, build.step(experiment.MOVE))
    record(results, builder, build, COLD_STORED, COLD_ARCHIVED)
    results.add(PEAK, builder.name, build.peak)


def cycle(lab: Lab, results: Results, builder: Builder, recipe: Recipe, to_gzip: bool) -> None:
    cold_build(lab, results, builder, recipe, to_gzip)
    if not lab.wants("edit"):
        return
    if isinstance(builder, Docker) or (isinstance(builder, Overply) and not to_gzip):
        results.add(UNCHANGED, builder.name, builder.build(recipe).stored or 0)
    if builder.has_cache:
        experiment.edit_one_file(recipe.context)
        record(results, builder, builder.build(recipe, to_gzip), EDITED_STORED, EDITED_ARCHIVED)


def check_stored(builder: Docker | Overply, recipe: Recipe) -> None:
    found = builder.run(IMAGE, "find", *(f"/{tree}" for tree in TREES), "-type", "f").stdout.count("\n")
    wanted = run("find", recipe.context, "-type", "f").count("\n")
    check(found == wanted, f"{builder.name}'s image has {found} moved files, not {wanted}")


def check_archive(results: Results, overply: Overply, recipe: Recipe) -> None:
    with archive.opened(overply.archive) as layout:
        experiment.check_moved(recipe.context, layout.unpack())
        results.add(LAYERS, OVERPLY, layout.built_size())
        results.add(GZIP_LAYERS, OVERPLY, layout.gzip_size())


def measure_floor(lab: Lab, results: Results, recipe: Recipe) -> None:
    least = floor.measure(recipe.context, lab.work)
    results.add(COLD_STORED, FLOOR, least.stored)
    results.add(COLD_ARCHIVED, FLOOR, least.archived)
    parts = [show(seconds, "seconds") for seconds in [least.copying, least.hashing, least.compressing]]
    results.notes = ["The floor's parts, on one core: `cp -a` {}, SHA-256 {}, libdeflate at level 3 {}.".format(*parts)]


def perform(lab: Lab, results: Results) -> None:
    recipe = experiment.recipe(lab.fixtures, experiment.MOVE)
    lab.serve(lab.fixtures.debian())
    overply, no_pools = lab.overply(), lab.overply_without_pool()
    peers = [*lab.docker(), *lab.buildah(), *lab.buildkit(), *lab.kaniko()]
    for number in range(lab.rounds):
        for to_gzip in [False, True] if lab.wants("store") else [True]:
            cycle(lab, results, overply, recipe, to_gzip)
            if number == 0 and to_gzip:
                check_archive(results, overply, recipe)
            elif number == 0:
                check_stored(overply, recipe)
            for no_pool in no_pools:
                cold_build(lab, results, no_pool, recipe, to_gzip)
        for peer in peers:
            try:
                cycle(lab, results, peer, recipe, to_gzip=True)
                if number == 0 and isinstance(peer, Docker):
                    check_stored(peer, recipe)
            except Failure as failure:
                results.failure = f"{peer.name} failed, and the others went on: {failure}"
        if lab.wants("floor"):
            measure_floor(lab, results, recipe)


def judge(results: Results) -> None:
    results.expect_faster(STEP, "Docker", 100)
    results.expect_faster(COLD_STORED, "Docker", 6)
    results.expect_faster(COLD_ARCHIVED, "Buildah", 4)
    results.expect_fastest(COLD_ARCHIVED, PEERS, 8)
    results.expect_faster(UNCHANGED, "Docker", 5)
    results.expect_faster(EDITED_STORED, "Docker", 10)
    results.expect_fastest(EDITED_ARCHIVED, PEERS, 10)
    results.expect_within(COLD_STORED, NO_POOL, 1.1)
    results.expect_within(COLD_ARCHIVED, NO_POOL, 1.1)
    results.expect_growth(LAYERS, GZIP_LAYERS, 1.05)
    results.expect_under(PEAK, 200 * MB)
