"""Skips, with a reason, for what a plain checkout lacks. With --no-skips, as in CI, a skip fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def tool(name):
    """The path of an outside program."""
    path = shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")
    if path is None:
        pytest.skip(f"needs {name}")
    return path


def file(path):
    """A file of this machine, such as a cross compiler's libc."""
    if not Path(path).exists():
        pytest.skip(f"needs {path}")
    return Path(path)
