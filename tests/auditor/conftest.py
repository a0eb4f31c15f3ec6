from contextlib import ExitStack
from pathlib import Path

import pytest

from support.server import Server
from unwind_audit.auditor.sources import web


@pytest.fixture
def serve():
    """Starts a server for a directory, which it makes."""
    with ExitStack() as servers:

        def start(root="www"):
            Path(root).mkdir(parents=True, exist_ok=True)
            return servers.enter_context(Server(root))

        yield start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(autouse=True)
def _only_stand_ins(request, monkeypatch):
    """No service keeps its real address, and no pause between retries is really waited for."""
    url = request.getfixturevalue("server").url if "server" in request.fixturenames else "no-server:"
    monkeypatch.setenv("UNWIND_AUDIT_COPR_URL", url)
    monkeypatch.setenv("UNWIND_AUDIT_KOJI_HUB", url + "/kojihub")
    monkeypatch.setenv("UNWIND_AUDIT_KOJI_TOPURL", url + "/files")
    monkeypatch.setenv("UNWIND_AUDIT_FEDORA_MIRRORS", url)
    monkeypatch.setattr(web, "pause", lambda failures: None)
    monkeypatch.setattr(web, "_servers", {})  # A port can be used again by a later test.
