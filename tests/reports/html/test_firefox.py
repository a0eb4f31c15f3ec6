"""Links to packages in Firefox, with JavaScript turned off.

Debian has no geckodriver, so this speaks Firefox's own Marionette protocol: a length, a colon, and JSON.
"""

import json
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support import needs
from support.results import full_result, large_result, save
from unwind_audit.reports.formats import render

pytestmark = pytest.mark.system

PREFERENCES = {"javascript.enabled": False, "marionette.port": 0, "network.dns.disabled": True}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # The greeting.
        self._call("NewSession")

    def open(self, path, fragment=""):
        self._call("Navigate", url=Path(path).absolute().as_uri() + fragment)

    def click(self, selector):
        self._call("ElementClick", id=self._find(selector))

    def shows(self, selector):
        """Whether the element is painted within the window."""
        script = """const box = arguments[0].getBoundingClientRect();
            return arguments[0].checkVisibility() && box.bottom > 0 && box.top < innerHeight"""
        element = self._call("FindElement", using="css selector", value=selector)["value"]
        return self._call("ExecuteScript", script=script, args=[element], sandbox="test")["value"]

    def _find(self, selector):
        [reference] = self._call("FindElement", using="css selector", value=selector)["value"].values()
        return reference

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, answer = self._receive()
        assert error is None, error
        return answer

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1).strip(b":"), b""))
        return json.loads(self._stream.read(int(length)))


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    profile = tmp_path_factory.mktemp("firefox")
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [needs.tool("firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, env={"HOME": profile}, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=120) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()


def test_link_shows_its_package_which_can_be_folded(firefox):
    Path("report.html").write_text(render(full_result(), "html"))
    firefox.open("report.html", "#src-zip")
    assert firefox.shows("#src-zip .path") and not firefox.shows(".sources .controls")
    firefox.click("#src-zip summary")
    assert not firefox.shows("#src-zip .path")
    firefox.click("#plan a[href='#src-glibc']")
    assert firefox.shows("#src-glibc .body p")


def test_link_to_the_index_leads_to_any_package(firefox, cli):
    cli("report", save(large_result(400), "in.json"), "--html-dir", "site")
    firefox.open("site/index.html", "#src-pkg00398")
    assert firefox.shows("#src-pkg00398 a")
    firefox.click("#src-pkg00398 a")
    assert firefox.shows("#src-pkg00398 td")
