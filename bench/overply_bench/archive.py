"""Checking a built archive with tools that share nothing with the builders."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .process import fresh_directory, remove, run, shell


@dataclass(frozen=True)
class Layout:
    path: Path

    def _blob(self, descriptor: dict[str, Any]) -> Path:
        return self.path / "blobs" / str(descriptor["digest"]).replace(":", "/")

    def _descriptor(self) -> dict[str, Any]:
        return dict(json.loads((self.path / "index.json").read_text())["manifests"][0])

    def built_layers(self) -> list[Path]:
        """The layers above the base's single one."""
        manifest = json.loads(self._blob(self._descriptor()).read_text())
        return [self._blob(layer) for layer in manifest["layers"][1:]]

    def built_size(self) -> int:
        return sum(layer.stat().st_size for layer in self.built_layers())

    def gzip_size(self) -> int:
        """What `gzip -6` makes of the same layers."""
        return sum(int(run(*shell('gzip -dc "$1" | gzip -6 | wc -c', layer))) for layer in self.built_layers())

    def unpack(self) -> Path:
        """Unpacks with umoci, which verifies every digest and selects images by tag only."""
        tagged = {**self._descriptor(), "annotations": {"org.opencontainers.image.ref.name": "image"}}
        (self.path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [tagged]}))
        run("umoci", "raw", "unpack", "--image", f"{self.path}:image", self.path / "rootfs")
        return self.path / "rootfs"


@contextmanager
def pulled(image: str, directory: Path) -> Iterator[Layout]:
    run("skopeo", "copy", "--src-tls-verify=false", f"docker://{image}", f"oci:{fresh_directory(directory)}")
    yield Layout(directory)
    remove(directory)


@contextmanager
def opened(archive: Path) -> Iterator[Layout]:
    directory = fresh_directory(archive.with_suffix(".layout"))
    run("tar", "-xf", archive, "-C", directory)
    yield Layout(directory)
    remove(directory)
