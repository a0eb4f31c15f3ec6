"""A job that CI cancels while its guest runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.guests import deb, write_system


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_no_temporary_file_stays(qemu, number):
    deb("tree", "app", {"/usr/bin/app": b"app"})
    temporary = Path("tmp").absolute()
    temporary.mkdir()
    qemu.will("", f"ls {temporary} >during; kill -{int(number)} $PPID; exec sleep 600")
    command = [sys.executable, "-m", "unwind_audit", "tree", "--base", write_system("base"), "--run", "app"]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(temporary)}, capture_output=True)
    assert (qemu.folder / "during").read_text().startswith("unwind-audit-")
    assert (done.returncode, os.listdir(temporary)) == (128 + number, [])
