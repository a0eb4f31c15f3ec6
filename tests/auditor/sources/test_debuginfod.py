import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import needs
from support.elfwriter import load
from support.jobs import until
from support.network import private_network
from support.repos import library, package
from support.server import status
from unwind_audit.auditor.sources.debuginfod import Debuginfod
from unwind_audit.errors import UnreadableInput, UsageError

TREE, PROFILED = "rpm-trees/after/s390x", "profiled/s390x-mixed"
URL = "http://127.0.0.1:8002"  # In a network of its own.
DATA = library("a")
ID = load(DATA).build_id()


def offer(server, data=DATA, artifact="executable"):
    server.routes[f"/buildid/{ID}/{artifact}"] = lambda request: request.reply(data)


def test_the_first_server_that_has_the_file_gives_it_once(serve, server):
    failing, empty = serve(), serve()
    failing.routes[f"/buildid/{ID}/executable"] = status(500)
    offer(server)
    for _ in range(2):
        blob = Debuginfod([f"ima:enforcing {failing.url} {empty.url}", server.url]).fetch(ID, "executable")
        with blob.file:
            assert blob.read(0, blob.size) == DATA
    assert len(server.seen) == 1


def test_a_miss_is_no_problem_but_a_failing_server_is(server):
    client = Debuginfod([server.url])
    assert client.fetch(ID, "debuginfo") is None
    assert client.debug_refs([ID]).problems == []
    server.routes[f"/buildid/{ID}/debuginfo"] = status(503)
    with pytest.raises(UnreadableInput, match="HTTP 503"):
        client.fetch(ID, "debuginfo")
    assert [problem.input for problem in client.debug_refs([ID]).problems] == [server.url]


@pytest.mark.parametrize("sent", [library("other"), b"<html>Please log in</html>"])
def test_a_file_that_is_not_the_one_asked_for_is_refused(server, sent):
    offer(server, sent)
    with pytest.raises(UnreadableInput, match=ID):
        Debuginfod([server.url]).fetch(ID, "executable")


def test_only_build_ids_are_asked_for_and_only_over_http(server):
    assert Debuginfod([server.url]).fetch("../metrics", "executable") is None
    assert server.seen == []
    with pytest.raises(UsageError):
        Debuginfod([Path("www").absolute().as_uri()])


def test_the_environment_alone_reaches_no_server(server, cli, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
    path = package(".", "a")
    cli(path)
    assert server.seen == []
    cli(path, "--debuginfod", server.url)
    assert [(seen.method, seen.path) for seen in server.seen] == [("GET", f"/buildid/{ID}/debuginfo")]


@pytest.fixture
def real_server(data):
    """elfutils' own server, for two labelled trees, and a way to run commands beside it.

    It listens on every interface, so it gets a network that has only loopback. It asks no other server.
    """
    command = [needs.tool("debuginfod"), f"--port={urlsplit(URL).port}", "--database=index.sqlite", "-c1"]
    done = ['thread_work_total{role="traverse"} 1', 'thread_work_pending{role="scan"} 0']
    with private_network() as inside:

        def has_indexed():
            fetch = f"import urllib.request as u; print(u.urlopen('{URL}/metrics').read().decode())"
            metrics = subprocess.run([*inside, sys.executable, "-c", fetch], capture_output=True, text=True)
            return {*done, 'thread_busy{role="scan"} 0'} <= set(metrics.stdout.splitlines())

        def run(*arguments):
            audit = [*inside, sys.executable, "-m", "unwind_audit", *arguments, "--format", "json"]
            return json.loads(subprocess.run([*audit, "--debuginfod", URL], stdout=subprocess.PIPE).stdout)

        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        trees = ["-Z.rpm=rpm2cpio", data / TREE, data / PROFILED]
        with subprocess.Popen([*inside, *command, *trees], **quiet) as process:
            try:
                until(has_indexed)
                assert os.readlink(f"/proc/{process.pid}/ns/net") != os.readlink("/proc/self/ns/net")
                yield run
            finally:
                process.kill()


@pytest.mark.system
def test_a_real_server_supplies_debug_files_and_recorded_modules(data, real_server, cli):
    tree = data / TREE
    whole = cli(tree, "--format", "json").json
    served = real_server(tree / "os")

    def findings(result):
        return [(f["rule"], f["path"], f["functions"]) for f in result["findings"]]

    def passed(result):
        return [check["passed"] for check in result["checks"] if check["rule"] == "debuginfo-missing"]

    assert served["complete"] and findings(served) == findings(whole)
    assert passed(served) == passed(whole) != [0]

    [recording] = (data / PROFILED).rglob("perf.data*")
    [local] = cli("replay", recording, data / PROFILED, "--format", "json").json["recordings"]
    [remote] = real_server("replay", recording)["recordings"]
    assert remote["outcomes"] == local["outcomes"] and remote["blame"]
