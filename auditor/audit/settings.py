"""Reads unwind-audit.toml, the options that a project always wants. The command line overrides each.

The file is picked up from the working directory, which may be a stranger's checkout. So it has no key
that names an input or a server, and an output that it names stays below its own folder.
"""

import os
from collections.abc import Collection
from dataclasses import field
from typing import Any

from unwind_audit.auditor.audit.gate.gatekeeper import FAIL_ON, locate_policy
from unwind_audit.auditor.system.typed_files import read_document
from unwind_audit.frozen import frozen
from unwind_audit.reports.formats import SUFFIXES
from unwind_audit.rules.config.document import Value, checked_arch
from unwind_audit.text import path_name

SETTINGS_FILE = "unwind-audit.toml"
_NARROWING = ("package", "arch", "fail_on", "policy", "waivers", "baseline")


@frozen
class Settings:
    """Holds None or nothing where the file is silent. Paths are ready to open from the working directory."""

    policy: str | None = None
    waivers: tuple[str, ...] = ()
    baseline: str | None = None
    fail_on: str | None = None
    jobs: int | None = None
    output: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()
    package: tuple[str, ...] = ()
    file: str = field(default="", compare=False)  # Empty if there is none.

    def narrowing(self, overridden: Collection[str]) -> tuple[str, ...]:
        """Returns each setting in effect that can leave out a package or excuse a finding."""
        values = {name: getattr(self, name) for name in _NARROWING if name not in overridden}
        return tuple(
            f"{name.replace('_', '-')} = {path_name(value if isinstance(value, str) else ', '.join(value))}"
            for name, value in values.items()
            if value
        )


def load_settings(path: str | None) -> Settings:
    """Reads `path`, or else the working directory's file if there is one."""
    if path is None:
        if not os.path.lexists(SETTINGS_FILE):
            return Settings()
        path = SETTINGS_FILE
    folder = os.path.dirname(path)
    readers: dict[str, Any] = {
        "policy": lambda value: locate_policy(value, folder),
        "waivers": lambda value: tuple(_path(each, folder) for each in value.each()),
        "baseline": lambda value: _path(value, folder),
        "fail-on": lambda value: value.choice(FAIL_ON, "level"),
        "jobs": lambda value: value.number(1),
        "output": lambda value: tuple(_output(each, folder) for each in value.each()),
        "arch": lambda value: tuple(checked_arch(each.text(), each) for each in value.each()),
        "package": Value.texts,
    }
    entries = read_document(path, "settings file").root(readers)
    values = {key.replace("-", "_"): read(entries[key]) for key, read in readers.items() if key in entries}
    return Settings(file=path_name(path), **values)


def _path(value: Value, folder: str) -> str:
    text = value.text()
    if "://" in text or "\0" in text:
        value.fail(f"`{text}` is not a path", "settings can name only local files")
    return os.path.join(folder, os.path.expanduser(text))


def _output(value: Value, folder: str) -> str:
    path, top = _path(value, folder), os.path.realpath(folder)
    if os.path.commonpath([top, os.path.realpath(path)]) != top:
        value.fail(f"`{value.text()}` is outside this file's folder", "to write there, pass it with -o")
    if not path.lower().endswith(tuple(SUFFIXES)):
        value.fail(f"`{value.text()}` has the suffix of no format", f"valid: {', '.join(SUFFIXES)}")
    return path
