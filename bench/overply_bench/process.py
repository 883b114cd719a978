"""Running and timing other programs."""

import os
import select
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

Word = str | Path
START_TIMEOUT = 120
WATCH_INTERVAL = 0.01


class Failure(Exception):
    """A program failed, or its result is wrong."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    #: Bytes resident in the largest process, at its peak.
    peak: int
    stdout: str
    stderr: str

    def then(self, other: "Timing") -> "Timing":
        peak = max(self.peak, other.peak)
        return Timing(self.seconds + other.seconds, peak, self.stdout + other.stdout, self.stderr + other.stderr)


def log(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


def check(condition: bool, message: str) -> None:
    if not condition:
        raise Failure(message)


def _check_exit(words: Sequence[Word], status: int, output: str) -> None:
    check(status == 0, f"{shlex.join(map(str, words))} exited with {status}:\n{output[-3000:]}")


def _complete(words: Sequence[Word]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    _check_exit(words, done.returncode, done.stdout + done.stderr)
    return done


def run(*words: Word) -> str:
    """Runs a command that must succeed, and returns its stdout."""
    return _complete(words).stdout


def shell(script: str, *arguments: Word) -> list[Word]:
    """The command that runs `script` with `$1`, `$2` and so on set."""
    return ["bash", "-euo", "pipefail", "-c", script, "bash", *arguments]


def timed(*words: Word) -> Timing:
    """Times a command, after flushing what earlier ones wrote so that it does not pay for them."""
    os.sync()
    # A child of Python would inherit Python's own peak; a child of GNU time does not.
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        done = _complete(["time", "--format=%M", f"--output={peak.name}", *words])
        return Timing(time.perf_counter() - start, int(peak.read()) * 1024, done.stdout, done.stderr)


def peak_until_exit(pid: int) -> int:
    ended, peak = os.pidfd_open(pid), 0
    while not select.select([ended], [], [], WATCH_INTERVAL)[0]:
        # A process that is ending has no memory to report.
        with suppress(IndexError, OSError):
            peak = peak_of(pid)
    os.close(ended)
    return peak


def watched(*words: Word, daemon: int | None = None) -> Timing:
    """Like `timed`, but the peak is that of the command or its daemon alone, without the RUN steps that they start."""
    os.sync()
    if daemon:
        reset_peak(daemon)
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        start = time.perf_counter()
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err) as command:
            peak = peak_until_exit(command.pid)
            seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        timing = Timing(seconds, max(peak, peak_of(daemon) if daemon else 0), out.read(), err.read())
    _check_exit(words, command.returncode, timing.stdout + timing.stderr)
    return timing


def read_into_cache(directory: Path) -> None:
    """No subject should pay for the disk because of what ran before it."""
    run(*shell('tar -cf - -C "$1" . | wc -c', directory))


def drop_from_cache(directory: Path) -> None:
    """Makes the next reader of these files wait for the disk."""
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def remove(*paths: Path) -> None:
    run("rm", "-rf", "--one-file-system", *paths)


def fresh_directory(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


@contextmanager
def serving(words: Sequence[Word], is_ready: Callable[[str], bool]) -> Iterator[int]:
    """Runs a server for the length of the block, and yields its process id. `is_ready` gets its log so far."""
    with tempfile.NamedTemporaryFile() as output:
        server = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + START_TIMEOUT
            while not is_ready(text := Path(output.name).read_text(errors="replace")):
                alive = server.poll() is None and time.monotonic() < deadline
                check(alive, f"{shlex.join(map(str, words))} did not start:\n{text[-3000:]}")
                time.sleep(0.02)
            yield server.pid
        finally:
            server.terminate()
            server.wait()


def reset_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_of(pid: int) -> int:
    """The bytes resident in a running process at its peak since `reset_peak`."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
