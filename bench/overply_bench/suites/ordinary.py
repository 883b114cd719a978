"""A build that moves and re-owns nothing."""

import shutil

from ..builders import IMAGE, Recipe
from ..fixtures import c_program
from ..lab import NO_POOL, Lab
from ..process import check, read_into_cache
from ..results import OVERPLY, Measure, Results

BUILD = Measure("the build, into the store")
ROOTLESS = "rootless Overply on fuse"
CASES = ["no-pool", "rootless"]


def perform(lab: Lab, results: Results) -> None:
    base, context = lab.fixtures.debian(), lab.work / "context"
    shutil.copytree(lab.fixtures.toolchain_packages(), context / "packages")
    shutil.copytree(lab.fixtures.c_program(), context / "program")
    dockerfile = [
        f"FROM {base.name} AS build",
        "COPY packages /packages",
        "RUN DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /packages/*.deb",
        "COPY program /src",
        "RUN make -C /src",
        f"FROM {base.name}",
        "COPY --from=build /src/program /usr/local/bin/",
    ]
    rootless = [lab.overply(ROOTLESS, "OVERPLY_ENGINE=fuse", rootless=True)] if lab.wants("rootless") else []
    runners = [lab.overply(), *lab.overply_without_pool(), *rootless, *lab.docker()]
    for _ in range(lab.rounds):
        for runner in runners:
            runner.reset(base)
            read_into_cache(context)
            results.add(BUILD, runner.name, runner.build(Recipe(context, dockerfile)).stored or 0)
            printed = runner.run(IMAGE, "program").stdout.strip()
            check(printed == c_program.OUTPUT, f"the program that {runner.name} built printed {printed!r}")


def judge(results: Results) -> None:
    results.expect_faster(BUILD, "Docker", 1)
    results.expect_within(BUILD, NO_POOL, 1.1)
    results.expect_within(BUILD, OVERPLY, 1.3, subject=ROOTLESS)
