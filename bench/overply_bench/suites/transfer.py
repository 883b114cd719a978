"""Pull and push, with a registry on loopback."""

from .. import registry
from ..builders import IMAGE, Overply, Recipe
from ..lab import Lab
from ..process import run
from ..results import Measure, Results

PULL = Measure("pulling and unpacking Debian")
PUSH = Measure("pushing a new image")


def perform(lab: Lab, results: Results) -> None:
    base = lab.fixtures.debian()
    lab.serve(base)
    # No base, so that both sides must compress every byte.
    recipe = Recipe(base.rootfs / "usr", ["FROM scratch", "COPY . /usr"])
    runners = [lab.overply(), *lab.docker()]
    for _ in range(lab.rounds):
        for runner in runners:
            runner.clear()
            pulling = runner.call("pull", base.name).seconds
            starting = runner.run(base.name, "true").seconds
            # Overply may put unpacking off until the first use, so it alone is charged for that too.
            results.add(PULL, runner.name, pulling + starting if isinstance(runner, Overply) else pulling)
            runner.build(recipe)
            with registry.empty_registry(registry.TARGET, lab.work):
                results.add(PUSH, runner.name, runner.call("push", IMAGE).seconds)
                # Copying verifies every digest.
                run("skopeo", "copy", "--src-tls-verify=false", f"docker://{IMAGE}", f"dir:{lab.work}/pushed")


def judge(results: Results) -> None:
    results.expect_faster(PULL, "Docker", 2)
    results.expect_faster(PUSH, "Docker", 1)
