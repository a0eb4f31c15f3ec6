"""What a guest runs: a shipped workload, a workload file, or a bare command."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from unwind_audit.auditor.system.typed_files import read_document
from unwind_audit.errors import UsageError
from unwind_audit.rules.config.document import fold, suggestion
from unwind_audit.text import path_name

ALL = "all"
_SHIPPED = Path(__file__).with_name("workloads")
_KEYS = ("description", "programs", "packages", "setup", "command")


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    name: str
    command: str  # For `sh`, as is `setup`.
    setup: str = ""
    description: str = ""
    programs: tuple[str, ...] = ()  # Names or paths, without which it cannot run.
    packages: tuple[str, ...] = ()  # For what is no program, such as a Python module.
    optional: bool = False  # Only `all` asked for it, so it is left out where its programs are absent.


@cache
def shipped() -> dict[str, Workload]:
    return {path.stem: _read(str(path)) for path in sorted(_SHIPPED.glob("*.toml"))}


def of_command(command: str) -> Workload:
    """A shipped workload's command gets that set-up: `journalctl --verify` fails without a journal."""
    if not command.strip():
        raise UsageError("the command for the guest is empty")
    bare = Workload(name=path_name(command), command=command)
    same = (workload for workload in shipped().values() if workload.command.split() == command.split())
    return replace(next(same, bare), name=bare.name)


def chosen(commands: Sequence[str], names: Sequence[str]) -> list[Workload]:
    """What `--run` and `--workload` ask for, each once."""
    workloads: dict[str, Workload] = {}
    for workload in [*map(of_command, commands), *(_named(name) for name in names if fold(name) != ALL)]:
        if workloads.setdefault(workload.name, workload) != workload:
            raise UsageError(f"two workloads are named {workload.name}", "rename the file of one")
    if ALL in map(fold, names):
        for name, workload in shipped().items():
            workloads.setdefault(name, replace(workload, optional=True))
    return list(workloads.values())


def _named(name: str) -> Workload:
    if fold(name) in shipped():
        return shipped()[fold(name)]
    if os.path.lexists(name) or "/" in name or name.lower().endswith(".toml"):
        return _read(name)
    raise UsageError(f"no workload is named {path_name(name)}", suggestion(name, [*shipped(), ALL]))


def _read(path: str) -> Workload:
    document = read_document(path, "workload")
    entries = document.root(_KEYS)
    if "command" not in entries:
        raise UsageError(
            f"{document.name}: the workload has no `command`", 'add command = "PROGRAM ARGUMENTS"'
        )
    texts = {key: entries[key].text() for key in ("command", "setup", "description") if key in entries}
    lists = {key: entries[key].texts() for key in ("programs", "packages") if key in entries}
    return Workload(
        name=path_name(Path(path).stem),
        command=texts["command"],
        setup=texts.get("setup", ""),
        description=texts.get("description", ""),
        programs=lists.get("programs", ()),
        packages=lists.get("packages", ()),
    )
