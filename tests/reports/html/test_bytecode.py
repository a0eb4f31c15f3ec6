"""Compiled templates are kept only where no one else can write, and their loss costs only time."""

import os

import jinja2
import pytest

from unwind_audit import cache_folder
from unwind_audit.reports.html.bytecode import private_cache


def render(templates=None):
    """The page, and whether its template had to be compiled."""
    compiled = []

    class Watched(jinja2.Environment):
        def compile(self, *arguments):
            compiled.append(True)
            return super().compile(*arguments)

    loader = jinja2.DictLoader({"page": "{{ 6 * 7 }}"})
    environment = Watched(loader=loader, bytecode_cache=private_cache(templates))
    return environment.get_template("page").render(), bool(compiled)


@pytest.fixture
def folder():
    cache_folder.directory().mkdir(parents=True)
    assert render() == ("42", True)
    return cache_folder.directory() / cache_folder.TEMPLATES


def test_a_second_run_compiles_nothing(folder):
    assert render() == ("42", False)
    assert folder.stat().st_mode & 0o777 == 0o700


def test_an_install_of_ones_own_keeps_them_without_a_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    assert [render(tmp_path), render(tmp_path)] == [("42", True), ("42", False)]
    assert not cache_folder.directory().exists()


def test_an_install_that_cannot_be_written_leaves_them_to_the_cache(folder, tmp_path):
    assert render(tmp_path / "absent") == ("42", False)


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_folder_that_others_can_write_is_not_read(folder, mode):
    folder.chmod(mode)
    assert render() == ("42", True)


def test_the_folder_of_another_user_is_not_read(folder, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert render() == ("42", True)


def test_a_damaged_entry_is_replaced(folder):
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:20])
    assert [render(), render()] == [("42", True), ("42", False)]


def test_an_entry_that_cannot_be_written_is_done_without(folder):
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert render() == ("42", True)


def test_an_absent_home_stays_absent(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "absent"))
    assert render() == ("42", True)
    assert not (tmp_path / "absent").exists()


def test_clearing_the_cache_removes_them(folder, cli):
    assert list(folder.iterdir())
    assert cli("cache", "clear").status == 0
    assert not folder.exists()
