"""Builds slow_clock.c, which makes a node measure every duration as SLOWDOWN times shorter."""

import os
import shlex
from pathlib import Path

from .process import run_checked

SLOWDOWN = 25


def build_library(directory: Path, name: str = "slow_clock") -> Path:
    """Compiles `name`.c of this directory, and returns the path to put in LD_PRELOAD."""
    library, source = directory / f"{name}.so", Path(__file__).with_name(f"{name}.c")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    run_checked(*compiler, "-std=c23", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source)
    return library
