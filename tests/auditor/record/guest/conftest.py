import pytest

from support.guests import FakeQemu, deb, recorded_process, write_system


@pytest.fixture
def qemu(monkeypatch):
    return FakeQemu(monkeypatch)


@pytest.fixture
def tree():
    """tree/ has the program that the stand-in's samples are of, and base/ its library and a system."""
    files = recorded_process().files
    deb("tree", "app", {"/app": files["app"], "/usr/bin/app": b"app"}, fields="Depends: libmid\n")
    deb(write_system("base"), "libmid", {"/libmid": files["libmid"]}, source="mid")
    return "tree", "--base", "base"
