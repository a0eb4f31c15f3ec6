"""Files that only a running process still has. The recordings are written by hand from its real maps."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import needs
from support.perfwriter import BASIC, CALLCHAIN, Attr, PerfWriter
from unwind_audit.auditor.replay.processes import mappings_of


@contextmanager
def running(*command):
    """`command` ends by running cat, which echoes once it has started."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"x")
        assert process.stdout.read(1) == b"x"
        yield process.pid


def record(pid, hostname=None):
    row = next(row for row in mappings_of(pid) if "/inside/cat" in row.path)
    perf = PerfWriter(
        Attr(BASIC | CALLCHAIN), machine=os.uname().machine, hostname=hostname or os.uname().nodename
    )
    perf.mmap(row.start, row.end, row.path, pid=pid)
    perf.sample(row.start, chain=[row.start], pid=pid)
    Path("perf.data").write_bytes(perf.file())


def is_found(cli, *arguments):
    [recording] = cli("replay", "perf.data", *arguments, "--format", "json", "-j1").json["recordings"]
    return recording["modules"][0]["matched_by"] == "path"


@pytest.fixture
def cat():
    Path("inside").mkdir()
    return Path(shutil.copy(needs.tool("cat"), "inside/cat")).absolute()


def test_deleted_file_is_found_through_its_process_on_this_host_only(cli, cat):
    with running(cat) as pid:
        cat.unlink()
        record(pid)
        assert is_found(cli)
        record(pid, hostname="elsewhere")
        assert not is_found(cli)


def test_deleted_file_can_be_supplied_but_its_successor_will_not_do(cli, cat):
    old = Path(f"old{cat}")
    old.parent.mkdir(parents=True)
    with running(cat) as pid:
        shutil.copy(cat, old)
        cat.unlink()
        shutil.copy(needs.tool("true"), cat)
        record(pid)
    assert [is_found(cli, *given) for given in ([], ["--sysroot", "/"])] == [False, False]
    assert [is_found(cli, *given) for given in ([old], ["--sysroot", "old"])] == [True, True]


@pytest.mark.system
def test_file_in_another_mount_namespace_is_found(cli, cat):
    unshare = [needs.tool("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    cat.rename("cat")
    with running(
        *unshare, "sh", "-c", "mount -t tmpfs none inside && mv cat inside && exec inside/cat"
    ) as pid:
        record(pid)
        assert not cat.exists()
        assert is_found(cli)
