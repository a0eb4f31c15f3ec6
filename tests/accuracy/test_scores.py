"""The installed command against the independently labelled data."""

import os
import shlex
import subprocess
import sys

import pytest

from support.needs import SHARED


@pytest.mark.system
@pytest.mark.parametrize(
    "suite", ["codegen", "trees", "faults", "stacks", "effect", "forecast", "doctor", "public"]
)
def test_every_figure_reaches_its_bar(data, suite):
    environment = {**os.environ, "UNWIND_AUDIT": shlex.join([sys.executable, "-m", "unwind_audit"])}
    command = [sys.executable, SHARED / "tools/score", suite, data]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "exit " not in done.stdout
