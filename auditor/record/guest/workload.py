"""Reads what a guest runs (a shipped workload, a workload file or a bare command), and finds the programs
that it names.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from unwind_audit.auditor.system.typed_files import read_document
from unwind_audit.errors import UsageError
from unwind_audit.frozen import frozen
from unwind_audit.rules.config.document import fold, suggestion
from unwind_audit.text import path_name

ALL = "all"
_SHIPPED = Path(__file__).with_name("workloads")
_KEYS = ("description", "programs", "packages", "setup", "command")


@frozen(kw_only=True)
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
    """Returns the workload of a bare command. A shipped workload's own command gets its set-up too."""
    if not command.strip():
        raise UsageError("the command for the guest is empty")
    bare = Workload(name=path_name(command), command=command)
    same = (workload for workload in shipped().values() if workload.command.split() == command.split())
    return replace(next(same, bare), name=bare.name)


def chosen(commands: Sequence[str], names: Sequence[str]) -> list[Workload]:
    """Returns what `--run` and `--workload` ask for, each once."""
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


_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"]?(\w+)['"]?([^\n]*\n).*?^\s*\1$""", re.DOTALL | re.MULTILINE)
_SUBSTITUTION = re.compile(r"(?:\$\((?!\()|`)\s*([\w./+-]+)")
_NO_COMMANDS = re.compile(r"^\s*#.*|\$\(\(.*?\)\)", re.MULTILINE)  # Comments and arithmetic.
_NAME = re.compile(r"[\w./+-]+")
_ASSIGNMENT = re.compile(r"\w+=")
_OPERATORS = "();<>|&\n"
_KEYWORDS = frozenset({"!", "{", "if", "then", "elif", "else", "while", "until", "do"})
_WRAPPERS = frozenset(
    {"command", "env", "exec", "nice", "nohup", "setsid", "stdbuf", "time", "timeout", "xargs"}
)
_BUILT_IN = re.compile(
    r"\.|break|case|cd|command|continue|done|echo|esac|eval|exec|exit|export|false|fi|for|kill|local|printf"
    r"|read|return|set|shift|test|trap|true|ulimit|umask|unset|wait"
)


def named_in(script: str) -> list[str]:
    """Returns the words that stand where a command does, and absolute paths. Not all of them need exist."""
    script = _NO_COMMANDS.sub("", _HERE_DOCUMENT.sub(r"\2", script))
    names = [*_commands_and_paths(script), *_SUBSTITUTION.findall(script)]
    return [name for name in dict.fromkeys(names) if _NAME.fullmatch(name) and not _BUILT_IN.fullmatch(name)]


def _commands_and_paths(script: str) -> Iterator[str]:
    expects_command, previous, command = True, "", ""
    for word in _words(script):
        if word and not word.strip(_OPERATORS):
            expects_command = expects_command if word.strip("&") in ("<", ">", ">>") else True
        elif previous == "-c" and command.endswith("sh"):
            yield from _commands_and_paths(word)
        elif expects_command and not (
            word in _KEYWORDS or _ASSIGNMENT.match(word) or re.match(r"-|\d+\w?$", word)
        ):
            yield (command := word)
            expects_command = word in _WRAPPERS
        elif word.startswith("/"):
            yield word
        previous = word


def _words(script: str) -> Iterator[str]:
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        yield from lexer
    except ValueError:  # An open quote: the guest's shell will say so.
        return
