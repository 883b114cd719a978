"""Registries on the loopback of the benchmark's own network namespace, where fixed ports are free."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .process import fresh_directory, serving

#: Serves the base images.
SOURCE_PORT = 5000
SOURCE = f"localhost:{SOURCE_PORT}"
#: Receives pushes, and starts empty each time.
TARGET = "localhost:5001"


@contextmanager
def empty_registry(address: str, work: Path) -> Iterator[None]:
    port = address.split(":")[1]
    home = fresh_directory(work / f"registry-{port}")
    storage = {"filesystem": {"rootdirectory": str(home)}}
    config = {"version": "0.1", "log": {"level": "info"}, "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}
    (home / "config.yml").write_text(json.dumps(config))
    with serving(["docker-registry", "serve", home / "config.yml"], lambda log: "listening on" in log):
        yield
