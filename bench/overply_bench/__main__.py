"""The command line."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from . import isolation, render
from .lab import PEER_PROGRAMS, ROUNDS, Lab, Plan
from .process import Failure, log
from .results import Results
from .suites import DEFAULT_SUITES, SUITES


def comma_separated(text: str) -> list[str]:
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    suites = "\n".join(
        f"  {name:11} {suite.summary}" + (f"\n{'':16}cases: {', '.join(suite.cases)}" if suite.cases else "")
        for name, suite in SUITES.items()
    )
    peers = [*PEER_PROGRAMS.values(), "none"]
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures Overply beside its peers. Exits with 1 if a suite fails; a missed target is no failure.",
        epilog=f"suites:\n{suites}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="the suites to run (default: all that have targets)")
    add("--rounds", type=int, default=ROUNDS, metavar="N", help=f"rounds (default: {ROUNDS})")
    add("--overply", type=Path, required=True, metavar="BIN", help="the binary (default: a fresh release build)")
    add("--peers", type=comma_separated, metavar="NAME,...", help=f"the peers that take part: {', '.join(peers)}")
    add("--skip", type=comma_separated, default=[], metavar="CASE,...", help="leave these cases of the suites out")
    add("--cheap-flush", action="store_true", help="keep all stores and registries on an ext4 in memory")
    add("--json", action="store_true", help="print every sample as JSON in place of the tables")
    add("--scale", type=float, default=1.0, metavar="X", help="multiply the fixtures' sizes, for a quick trial")
    add("--cache", type=Path, default=Path("/var/cache/overply-bench"), metavar="DIR", help="fixtures and stores")
    arguments = parser.parse_intermixed_args()
    cases = list(dict.fromkeys(case for suite in SUITES.values() for case in suite.cases))
    for kind, names, known in [
        ("suite", arguments.suites, list(SUITES)),
        ("peer", arguments.peers or [], peers),
        ("case", arguments.skip, cases),
    ]:
        for name in names:
            if name not in known:
                parser.error(f"no {kind} is called {name!r}; choose from {', '.join(known)}")
    if arguments.rounds < 1 or not 0.001 <= arguments.scale <= 10:
        parser.error("--rounds must be at least 1, and --scale between 0.001 and 10")
    if not os.access(arguments.overply, os.X_OK):
        parser.error(f"{arguments.overply} is not a program")
    return arguments


def run_suite(lab: Lab, name: str) -> Results:
    suite, start = SUITES[name], time.monotonic()
    results = Results(name, suite.summary)
    log(f"== {name} ==")
    try:
        with lab.session():
            suite.perform(lab, results)
    except (Failure, OSError, LookupError, ValueError) as failure:
        results.failure = str(failure)
        log(f"{name} failed: {failure}")
    if suite.judge:
        suite.judge(results)
    results.seconds = time.monotonic() - start
    log(f"{name} took {results.seconds:.0f} s")
    return results


def main() -> int:
    arguments = parse_arguments()
    os.umask(0o022)
    names = arguments.suites or DEFAULT_SUITES
    plan = Plan(arguments.rounds, arguments.peers, arguments.skip, arguments.cheap_flush)
    lab = Lab(arguments.cache.resolve(), arguments.scale, plan)
    work = isolation.work_directory()
    if work is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        lab.download()
        for name in names:
            if download := SUITES[name].download:
                download(lab.fixtures)
        return isolation.rerun_isolated(lab.cache)

    isolation.prepare(work)
    lab.open(work, arguments.overply)
    setting = lab.describe()
    if not arguments.json:
        print(render.heading(setting), flush=True)
    finished = []
    for name in names:
        finished.append(run_suite(lab, name))
        if not arguments.json:
            print(render.markdown(finished[-1]), flush=True)
    print(render.as_json(setting, finished) if arguments.json else render.tally(finished))
    return int(any(results.failure for results in finished))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
