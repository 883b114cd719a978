"""Running containers. Everything but start-up is timed inside the container, by probe.py."""

import shutil
from pathlib import Path

from ..builders import IMAGE, Overply, Recipe, Runner
from ..lab import Lab
from ..probing import PROBE, readings
from ..process import Word, fresh_directory, shell, timed
from ..results import MIB, Measure, Results

START = Measure("run --rm IMAGE true")
START_OFFLINE = Measure("the same with --network none")
IMAGE_READ = Measure("reading the image's /usr")
WORK = {"write": Measure("writing"), "read": Measure("reading"), "compile": Measure("compiling")}
SIZES = {"128 MiB": 128, "4 GiB": 4096}
CASES = ["first-write", "4-gib", "throughput"]
OPERATIONS = ["append", "chmod"]
VOLUME, HOST = "Overply in a volume", "the host"
IN_IMAGE = ["python3", "/opt/probe.py"]
#: The image's own compiler and Python, on the host's filesystem.
ON_HOST = 'mount --bind "$2" "$1/opt"; mount --bind "$3" "$1/mnt"; mount --rbind /dev "$1/dev"; chroot "$1" "${@:4}"'


def first(operation: str, size: str) -> Measure:
    return Measure(f"first {operation} on {size}")


def disk(operation: str, size: str) -> Measure:
    return Measure(f"disk used by {operation} on {size}", "bytes")


def sizes_for(lab: Lab, runner: Runner) -> list[str]:
    """Docker would copy 4 GiB for each sample; that target compares Overply with itself."""
    if not lab.wants("first-write"):
        return []
    return list(SIZES) if isinstance(runner, Overply) and lab.wants("4-gib") else ["128 MiB"]


def build_image(lab: Lab, runner: Runner, context: Path) -> None:
    base = lab.fixtures.toolchain()
    files = [
        f"RUN head -c {lab.fixtures.mebibytes(SIZES[size])}M /dev/urandom >'/{size}'" for size in sizes_for(lab, runner)
    ]
    runner.reset(base)
    runner.build(Recipe(context, [f"FROM {base.name}", "COPY . /opt", *files]))


def measure_start(results: Results, runner: Runner) -> None:
    results.add(START, runner.name, runner.call("run", "--rm", IMAGE, "true").seconds)
    results.add(START_OFFLINE, runner.name, runner.call("run", "--rm", "--network=none", IMAGE, "true").seconds)


def measure_first_writes(lab: Lab, results: Results, runner: Runner) -> None:
    for size in sizes_for(lab, runner):
        for operation in OPERATIONS:
            found = readings(runner.run(IMAGE, *IN_IMAGE, operation, f"/{size}").stdout)
            results.add(first(operation, size), runner.name, found["seconds"])
            results.add(disk(operation, size), runner.name, found["disk"])


def record_work(results: Results, subject: str, output: str) -> None:
    for name, seconds in readings(output).items():
        results.add(WORK[name], subject, seconds)


def perform(lab: Lab, results: Results) -> None:
    context = fresh_directory(lab.work / "context")
    shutil.copy(PROBE, context)
    shutil.copytree(lab.fixtures.c_program(), context / "program")
    overply = lab.overply()
    runners = [overply, *lab.docker()]
    for runner in runners:
        build_image(lab, runner, context)

    # These take milliseconds, so they get more samples.
    for _ in range(lab.rounds * 3):
        for runner in runners:
            measure_start(results, runner)
    for _ in range(lab.rounds * 3):
        for runner in runners:
            measure_first_writes(lab, results, runner)
    if not lab.wants("throughput"):
        return
    work: list[Word] = [*IN_IMAGE, "work", "/mnt", str(lab.fixtures.mebibytes(512)), "/opt/program"]
    on_host = shell(ON_HOST, lab.fixtures.toolchain().rootfs, context, fresh_directory(lab.work / "host"), *work)
    for _ in range(lab.rounds):
        for runner in runners:
            results.add(IMAGE_READ, runner.name, readings(runner.run(IMAGE, *IN_IMAGE, "read", "/usr").stdout)["read"])
            record_work(results, runner.name, runner.run(IMAGE, *work).stdout)
        record_work(results, VOLUME, overply.run("-v", "work:/mnt", IMAGE, *work).stdout)
        record_work(results, HOST, timed("unshare", "--mount", *on_host).stdout)


def judge(results: Results) -> None:
    results.expect_faster(START, "Docker", 5)
    results.expect_median_under(START_OFFLINE, 0.025)
    for operation in OPERATIONS:
        results.expect_faster(first(operation, "128 MiB"), "Docker", 100)
        # "The same within noise": samples this short vary by a factor of two, and the sizes by 32.
        results.expect_growth(first(operation, "4 GiB"), first(operation, "128 MiB"), 2)
        for size in SIZES:
            results.expect_under(disk(operation, size), MIB)
    for measure in [IMAGE_READ, *WORK.values()]:
        results.expect_within(measure, "Docker", 1.1)
    for measure in WORK.values():
        results.expect_within(measure, HOST, 1.05, subject=VOLUME)
