"""Times file operations where they happen, in a container or on the host, and prints `name value` lines.

It runs alone on Debian's python3-minimal, so it imports next to nothing.
"""

import os
import subprocess
import sys
import time

BLOCK = 1 << 20


def report(name: str, start: float) -> None:
    print(name, time.perf_counter() - start)


def free_bytes(path: str) -> int:
    status = os.statvfs(path)
    return status.f_bfree * status.f_frsize


def append_byte(path: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    os.write(descriptor, b"x")
    os.close(descriptor)


def first_write(operation: str, path: str) -> None:
    size, free = os.stat(path).st_size, free_bytes(path)
    start = time.perf_counter()
    if operation == "append":
        append_byte(path)
    else:
        os.chmod(path, 0o600)
    report("seconds", start)
    with open(path, "rb") as file:
        os.fsync(file.fileno())
    print("disk", max(0, free - free_bytes(path)))
    status = os.stat(path)
    if not (status.st_size == size + 1 if operation == "append" else status.st_mode & 0o777 == 0o600):
        sys.exit(f"{operation} did not change {path}")


def read_tree(root: str) -> int:
    buffer, total = bytearray(BLOCK), 0
    for directory, _, names in os.walk(root):
        for name in names:
            if not os.path.islink(path := os.path.join(directory, name)):
                with open(path, "rb", buffering=0) as file:
                    while count := file.readinto(buffer):
                        total += count
    return total


def timed_reads(root: str) -> None:
    read_tree(root)
    start = time.perf_counter()
    for _ in range(5):
        read_tree(root)
    report("read", start)


def work(directory: str, mebibytes: int, program: str) -> None:
    """Writes one large and many small files, reads them back, and compiles a program."""
    os.makedirs(data := os.path.join(directory, "data"))
    block = os.urandom(BLOCK)
    start = time.perf_counter()
    for number in range(mebibytes * 10):
        with open(os.path.join(data, str(number)), "wb") as file:
            file.write(block[:4096])
    with open(os.path.join(data, "large"), "wb") as file:
        for _ in range(mebibytes):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
    report("write", start)
    timed_reads(data)

    subprocess.run(["cp", "-R", program, build := os.path.join(directory, "build")], check=True)
    start = time.perf_counter()
    subprocess.run(["make", "-s", "-C", build], check=True, env={**os.environ, "TMPDIR": build})
    report("compile", start)
    subprocess.run(["rm", "-r", data, build], check=True)


def main(operation: str, path: str, *more: str) -> None:
    if operation == "work":
        work(path, int(more[0]), more[1])
    elif operation == "read":
        timed_reads(path)
    else:
        first_write(operation, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
