"""COPY of a large tree, then one RUN that moves it."""

from .. import archive, experiment
from ..builders import IMAGE, Build, Builder, Docker, Overply, Recipe
from ..fixtures.source_tree import TREES
from ..lab import Lab
from ..process import check, run
from ..results import MB, OVERPLY, Measure, Results

STEP = Measure("the RUN mv step")
COLD_STORED = Measure("cold build into the store")
COLD_ARCHIVED = Measure("cold build to gzip")
UNCHANGED = Measure("nothing changed, into the store")
EDITED_STORED = Measure("one file edited, into the store")
EDITED_ARCHIVED = Measure("one file edited, to gzip")
PEAK = Measure("peak memory", "bytes")
LAYERS = Measure("this build's layers", "bytes")
GZIP = "gzip -6"
NO_POOL = "Overply without the pool"


def record(results: Results, builder: Builder, build: Build, stored: Measure, archived: Measure) -> None:
    for measure, seconds in [(stored, build.stored), (archived, build.archived)]:
        if seconds is not None:
            results.add(measure, builder.name, seconds)


def cold_build(lab: Lab, results: Results, builder: Builder, recipe: Recipe, to_gzip: bool) -> None:
    builder.reset(lab.fixtures.debian())
    build = builder.build(recipe, to_gzip)
    if build.steps:
        results.add(STEP, builder.name, build.step(experiment.MOVE))
    record(results, builder, build, COLD_STORED, COLD_ARCHIVED)
    results.add(PEAK, builder.name, build.peak)


def cycle(lab: Lab, results: Results, builder: Builder, recipe: Recipe, to_gzip: bool) -> None:
    cold_build(lab, results, builder, recipe, to_gzip)
    if isinstance(builder, Docker) or (isinstance(builder, Overply) and not to_gzip):
        results.add(UNCHANGED, builder.name, builder.build(recipe).stored or 0)
    if builder.has_cache:
        experiment.edit_one_file(recipe.context)
        record(results, builder, builder.build(recipe, to_gzip), EDITED_STORED, EDITED_ARCHIVED)


def check_stored(builder: Docker | Overply, recipe: Recipe) -> None:
    found = builder.run(IMAGE, "find", *(f"/{tree}" for tree in TREES), "-type", "f").stdout.count("\n")
    wanted = run("find", recipe.context, "-type", "f").count("\n")
    check(found == wanted, f"{builder.name}'s image has {found} moved files, not {wanted}")


def perform(lab: Lab, results: Results) -> None:
    recipe = experiment.recipe(lab.fixtures, experiment.MOVE)
    lab.serve(lab.fixtures.debian())
    overply, no_pool = lab.overply(), lab.overply(NO_POOL, "OVERPLY_POOL=off")
    dockers, slow_peers = lab.docker(), [*lab.buildah(), *lab.optional_peers()]
    for number in range(lab.rounds):
        is_slow_round = number < lab.slow_rounds
        cycle(lab, results, overply, recipe, to_gzip=False)
        check_stored(overply, recipe)
        cycle(lab, results, overply, recipe, to_gzip=True)
        if number == 0:
            with archive.opened(overply.archive) as layout:
                experiment.check_moved(recipe.context, layout.unpack())
                sizes = {OVERPLY: layout.built_size(), GZIP: layout.gzip_size()}
        cold_build(lab, results, no_pool, recipe, to_gzip=False)
        for docker in dockers:
            cycle(lab, results, docker, recipe, to_gzip=is_slow_round)
            check_stored(docker, recipe)
        for peer in slow_peers if is_slow_round else []:
            cycle(lab, results, peer, recipe, to_gzip=True)
    for subject, size in sizes.items():
        results.add(LAYERS, subject, size)

    peers = [peer.name for peer in [*dockers, *slow_peers]]
    results.expect_faster(STEP, "Docker", 100)
    results.expect_faster(COLD_STORED, "Docker", 4)
    results.expect_faster(COLD_STORED, "Docker", 6)
    results.expect_faster(COLD_ARCHIVED, "Buildah", 4)
    results.expect_faster(COLD_ARCHIVED, results.fastest_peer(COLD_ARCHIVED, peers), 8)
    results.expect_faster(UNCHANGED, "Docker", 5)
    results.expect_faster(EDITED_STORED, "Docker", 10)
    results.expect_faster(EDITED_ARCHIVED, results.fastest_peer(EDITED_ARCHIVED, peers), 10)
    results.expect_within(COLD_STORED, NO_POOL, 1.1)
    results.expect_within(LAYERS, GZIP, 1.05)
    results.expect_under(PEAK, 200 * MB)
