import contextlib
import io
import json
import os
import signal
from dataclasses import dataclass

import pytest
from accuracy.scoring.dataset import unpack
from hypothesis import HealthCheck, settings

from unwind_audit.auditor.cli.entry import run
from unwind_audit.unwind.elf import file as elf

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")
    parser.addoption(
        "--compiled", choices=["0", "1"], help="stop unless the hot modules are, or are not, compiled"
    )


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and the processes that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    wanted = config.getoption("--compiled")
    if wanted and elf.__file__.endswith(".py") == (wanted == "1"):
        raise pytest.UsageError(f"--compiled={wanted}, but the tests would run {elf.__file__}")


def _refuse_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in `tmp_path`, with an empty home and cache, no proxy and no debuginfod server."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("DEBUGINFOD_URLS", "")
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The labelled set of tests/accuracy, unpacked."""
    return unpack(tmp_path_factory.mktemp("data"))


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """The output on one line. Where it wraps depends on how long this machine's paths are."""
        return " ".join(self.out.split())


@pytest.fixture
def cli():
    """Runs a command line in this process: `cli("inspect", path).status`."""

    def invoke(*arguments):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = run([str(argument) for argument in arguments])
        return Done(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

    return invoke
