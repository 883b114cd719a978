"""PostgreSQL as a service, with 2 GB of data in its image."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..builders import IMAGE, Recipe, Runner
from ..fixtures import postgres
from ..lab import Lab
from ..process import START_TIMEOUT, Word, check, run
from ..results import MB, Measure, Results

#: Where the data lies, with the flags that put it there.
PLACES = {"in the layer": [], "in an anonymous volume": ["-v", "/database"]}
FIRST_UPDATE = {place: Measure(f"run -d to the first committed UPDATE, data {place}") for place in PLACES}
CLONE = {place: Measure(f"clone of a running server, data {place}") for place in PLACES}
DISK = Measure("disk used by ten containers after one write each", "bytes")
EXEC = Measure("exec true")
MONITOR = Measure("the monitor's resident memory at rest", "bytes")
HELPERS = Measure("the monitor and its two helpers, with shared pages split (PSS)", "bytes")
PORT = 5432
NETWORKS = {"--network host": ["--network=host"], "a published port": ["-p", f"127.0.0.1:{PORT}:{PORT}"]}
PGBENCH = {network: Measure(f"pgbench, 1,000 transactions over {network}") for network in NETWORKS}
CASES = ["ten-containers", "volume", "pgbench"]
WARM_UP_SECONDS, STEADY_SECONDS = 2, 4
REST_SECONDS = 1.2
UPDATE = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = 1"


def client(program: str, *words: str) -> list[Word]:
    return [postgres.programs() / program, "-h", "127.0.0.1", "-p", str(PORT), "-U", "postgres", *words, "postgres"]


def update_when_ready(psql: list[Word]) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while (done := subprocess.run(psql, capture_output=True, text=True)).stdout != "UPDATE 1\n":
        check(time.monotonic() < deadline, f"the server took no update: {done.stderr}")
        time.sleep(0.005)


@contextmanager
def server(runner: Runner, flags: list[str]) -> Iterator[float]:
    """Runs the container `db`, and gives the seconds until it had committed an update."""
    os.sync()
    start = time.perf_counter()
    run(*runner.command(), "run", "-d", "--name=db", *flags, IMAGE)
    update_when_ready(client("psql", "-c", UPDATE))
    yield time.perf_counter() - start
    run(*runner.command(), "rm", "-fv", "db")


def disk_used(runner: Runner) -> int:
    os.sync()
    return int(run("du", "--summarize", "--one-file-system", "--block-size=1", runner.home).split()[0])


def measure_disk(results: Results, runner: Runner) -> None:
    before, names = disk_used(runner), [f"db{number}" for number in range(10)]
    for name in names:
        run(*runner.command(), "run", "-d", "--network=none", f"--name={name}", IMAGE)
        update_when_ready([*runner.command(), "exec", name, "psql", "-h", "/tmp", "-c", UPDATE])
    results.add(DISK, runner.name, disk_used(runner) - before)
    run(*runner.command(), "rm", "-f", *names)


def kilobytes(pid: str, field: str) -> int:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition(f"\n{field}:")[2].split()[0]) * 1024


def measure_monitor(results: Results, overply: Runner) -> None:
    """The first process's ancestors are the supervisor, the helper and the monitor."""
    time.sleep(REST_SECONDS)
    pids = [run(*overply.command(), "inspect", "-f", "{{.State.Pid}}", "db").strip()]
    for _ in range(3):
        pids.append(Path(f"/proc/{pids[-1]}/status").read_text().partition("PPid:")[2].split()[0])
    results.add(MONITOR, overply.name, kilobytes(pids[-1], "Rss"))
    results.add(HELPERS, overply.name, sum(kilobytes(pid, "Pss") for pid in pids[1:]))


def measure_pgbench(results: Results, runner: Runner, network: str) -> None:
    run(*client("pgbench", "-n", "-c2", f"-T{WARM_UP_SECONDS}"))
    os.sync()
    rate = re.findall(r"tps = ([\d.]+)", run(*client("pgbench", "-n", "-c2", f"-T{STEADY_SECONDS}")))[0]
    results.add(PGBENCH[network], runner.name, 1000 / float(rate))


def perform(lab: Lab, results: Results) -> None:
    owner = f"{postgres.USER_ID}:{postgres.USER_ID}"
    dockerfile = ["FROM scratch", "COPY root /", f"COPY --chown={owner} database /database"]
    dockerfile += [f"ENV {' '.join(postgres.environment())}", "USER postgres", 'CMD ["postgres"]']
    overply = lab.overply()
    runners = [overply, *lab.docker()]
    for runner in runners:
        runner.build(Recipe(lab.fixtures.postgres(), dockerfile))
        # This unpacks the image, where that is still to do.
        runner.run(IMAGE, "true")
    # First, while no space is on its way back to the host.
    for runner in runners if lab.wants("ten-containers") else []:
        measure_disk(results, runner)

    layer, volume = PLACES
    host, published = NETWORKS
    scenes = [(layer, published), (layer, host), *([(volume, published)] if lab.wants("volume") else [])]
    for _ in range(lab.rounds):
        for place, network in scenes:
            for runner in runners:
                with server(runner, PLACES[place] + NETWORKS[network]) as seconds:
                    if network == published:
                        results.add(FIRST_UPDATE[place], runner.name, seconds)
                        for _ in range(3):
                            results.add(EXEC, runner.name, runner.call("exec", "db", "true").seconds)
                    if runner is overply and network == published:
                        results.add(CLONE[place], overply.name, overply.call("clone", "db", "copy").seconds)
                        overply.call("rm", "-v", "copy")
                        measure_monitor(results, overply)
                    if place == layer and lab.wants("pgbench"):
                        measure_pgbench(results, runner, network)


def judge(results: Results) -> None:
    for place in PLACES:
        results.expect_faster(FIRST_UPDATE[place], "Docker", 10)
        results.expect_median_under(CLONE[place], 0.2)
    results.expect_within(DISK, "Docker", 1 / 50)
    results.expect_faster(EXEC, "Docker", 3)
    results.expect_under(MONITOR, 5 * MB)
    for measure in PGBENCH.values():
        results.expect_faster(measure, "Docker", 0.95)
