"""A real Dask scheduler and workers, on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support import needs
from support.jobs import is_running, obedient_jobs, outcomes, runs, until
from support.repos import package
from unwind_audit.auditor.engine import Engine
from unwind_audit.reports.model.result import Problem

pytestmark = pytest.mark.system
pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "address.json")
        self.address = until(self._address)
        self.workers = [
            self._start("worker", self.address, "--nthreads", "1", "--no-nanny") for _ in range(2)
        ]

    def _address(self):
        with suppress(OSError, ValueError):
            return json.loads((self._folder / "address.json").read_text())["address"]

    def _start(self, *arguments):
        paths = [str(needs.ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
            cwd=self._folder,
            env={**os.environ, "PYTHONPATH": ":".join(paths), "DASK_TEMPORARY_DIRECTORY": str(self._folder)},
            stderr=subprocess.DEVNULL,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("dask"), stack)


class After:
    """A progress display that calls `action` after each job."""

    def __init__(self, action):
        self.advance = lambda size: action()

    def start(self, *_):
        pass

    finish = start


def test_a_cluster_gives_the_local_result_and_outlives_a_killed_worker(cluster, cli, monkeypatch):
    for number in range(6):
        package("repo", f"p{number}", good=number % 2)
    Path("repo/broken.rpm").write_bytes(Path("repo/p0-1.0-1.x86_64.rpm").read_bytes()[:-9])
    local = cli("repo", "--no-cache", "--format", "json")
    assert cli("repo", "--no-cache", "--format", "json", "--scheduler", cluster.address) == local

    with Engine(use_cache=False, scheduler=cluster.address) as engine:
        until(
            lambda: (
                outcomes(engine, obedient_jobs("warm", ["slow"] * 8))
                and len({p for _, p in runs("warm")}) == 2
            )
        )
    names = [f"slow{number}" for number in range(40)]
    with Engine(
        use_cache=False, scheduler=cluster.address, progress=After(cluster.workers[0].kill)
    ) as engine:
        *done, died = outcomes(engine, obedient_jobs("in", [*names, "die"]))
    assert [facts.name for facts in done] == names
    assert "died of signal 9" in died.message

    monkeypatch.setenv("UNWIND_AUDIT_CLUSTER_TIMEOUT", "2")
    with Engine(
        use_cache=False, scheduler=cluster.address, progress=After(cluster.workers[1].kill)
    ) as engine:
        lost = [each for each in outcomes(engine, obedient_jobs("in", names)) if isinstance(each, Problem)]
    assert lost and all("no worker" in problem.message for problem in lost)
    until(lambda: not any(is_running(pid) for _, pid in runs("in")))


def test_a_scheduler_that_does_not_answer_is_named(cli, monkeypatch):
    monkeypatch.setenv("UNWIND_AUDIT_CLUSTER_TIMEOUT", "0.3")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = cli(package(".", "a"), "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert done.status == 3 and "cannot reach the Dask scheduler" in done.err


def test_a_malformed_address_is_bad_usage(cli):
    assert cli(package(".", "a"), "--scheduler", "tcp://127.0.0.1").status == 2
