"""Running and timing other programs."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Word = str | Path
START_TIMEOUT = 120


class Failure(Exception):
    """A program failed, or its result is wrong."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    #: Bytes resident in the largest process, at its peak.
    peak: int
    stdout: str
    stderr: str


def log(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


def check(condition: bool, message: str) -> None:
    if not condition:
        raise Failure(message)


def _complete(words: Sequence[Word]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    output = (done.stdout + done.stderr)[-3000:]
    check(done.returncode == 0, f"{shlex.join(map(str, words))} exited with {done.returncode}:\n{output}")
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
