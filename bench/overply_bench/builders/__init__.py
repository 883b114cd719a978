"""Overply and its peers behind one interface."""

from .buildah import Buildah
from .builder import IMAGE, Build, Builder, Recipe, Runner
from .buildkit import BuildKit
from .docker import Docker
from .kaniko import Kaniko
from .overply import Overply

__all__ = ["IMAGE", "Build", "BuildKit", "Buildah", "Builder", "Docker", "Kaniko", "Overply", "Recipe", "Runner"]
