"""How time and memory grow. Overply runs alone: these targets compare it with itself."""

from .. import experiment
from ..builders import IMAGE, Overply, Recipe
from ..lab import Lab
from ..process import check, drop_from_cache, read_into_cache
from ..results import MB, Measure, Results

FUSE = "Overply on fuse"
SMALL, LARGE, FILE = "43,000 entries", "430,000 entries", "one 10 GiB file"
#: What to compare the large case with on a host that cannot keep its context in memory.
SMALL_FROM_DISK = f"{SMALL} from disk"
SERVED = f"find in a container with {LARGE}"
CASES = ["from-disk", "large-file", "on-fuse"]


def time_of(case: str) -> Measure:
    return Measure(f"{case} to gzip")


def peak_of(case: str) -> Measure:
    return Measure(f"{case}, peak memory", "bytes")


def measure(lab: Lab, results: Results, overply: Overply, case: str, recipe: Recipe, to_gzip: bool = True) -> None:
    overply.reset(lab.fixtures.debian())
    (drop_from_cache if case == SMALL_FROM_DISK else read_into_cache)(recipe.context)
    build = overply.build(recipe, to_gzip)
    if build.archived is not None:
        results.add(time_of(case), overply.name, build.archived)
    results.add(peak_of(case), overply.name, build.peak)


def measure_file(lab: Lab, results: Results, overply: Overply, verify: bool) -> None:
    file = lab.fixtures.large_file(10 << 10)
    one_file = Recipe(file.parent, [f"FROM {lab.fixtures.debian().name}", f"COPY {file.name} /"])
    measure(lab, results, overply, FILE, one_file)
    if verify:
        overply.build(one_file)
        size = int(overply.run(IMAGE, "stat", "-c", "%s", f"/{file.name}").stdout)
        check(size == file.stat().st_size, f"the large file has {size} bytes in the image")


def measure_fuse(lab: Lab, results: Results, fuse: Overply) -> None:
    # find makes the filesystem look up every entry.
    walked = experiment.recipe(lab.fixtures, f"{experiment.MOVE} && find / -xdev -size +1G", times=10)
    measure(lab, results, fuse, LARGE, walked, to_gzip=False)
    served = fuse.run(IMAGE, "find", "/", "-xdev", "-size", "+1G")
    results.add(peak_of(SERVED), FUSE, served.peak)
    fuse.clear()


def perform(lab: Lab, results: Results) -> None:
    small = experiment.recipe(lab.fixtures, experiment.MOVE)
    large = experiment.recipe(lab.fixtures, experiment.MOVE, times=10)
    overply, fuse = lab.overply(), lab.overply(FUSE, "OVERPLY_ENGINE=fuse")
    for number in range(lab.rounds):
        measure(lab, results, overply, SMALL, small)
        if lab.wants("from-disk"):
            measure(lab, results, overply, SMALL_FROM_DISK, small)
        measure(lab, results, overply, LARGE, large)
        if lab.wants("large-file"):
            measure_file(lab, results, overply, verify=number == 0)
        overply.clear()
        if lab.wants("on-fuse"):
            measure_fuse(lab, results, fuse)


def judge(results: Results) -> None:
    results.expect_growth(time_of(LARGE), time_of(SMALL), 12)
    results.expect_under(peak_of(LARGE), 300 * MB)
    results.expect_under(peak_of(FILE), 200 * MB)
    results.expect_under(peak_of(LARGE), 400 * MB, subject=FUSE)
    results.expect_under(peak_of(SERVED), 400 * MB, subject=FUSE)
