"""Sums up the compilers and options that made a package, so that `diff` can tell what else has changed."""

import re
from collections.abc import Iterable, Sequence

from unwind_audit.reports.model.cost import BuiltWith
from unwind_audit.rules.causes.producers import unit_groups
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.unwind.elf.dwarf.producers import parse_producer

_MAX_OPTIONS = 100
# How .comment and DW_AT_producer spell each compiler's version.
_COMPILERS = {
    "GCC": re.compile(r"(?:GCC: \([^\n]*?\)|GNU (?:C|Fortran|GIMPLE)\S*) (\d+\.\d+\.\d+)"),
    "Clang": re.compile(r"clang version (\d+\.\d+\.\d+)"),
    "rustc": re.compile(r"rustc version (\d+\.\d+\.\d+)"),
}


def built_with(binaries: Sequence[JoinedBinary]) -> BuiltWith | None:
    """Returns what the binaries of one package and its header record, or None if they record nothing."""
    producers = {group.producer for binary in binaries for group in unit_groups(binary)}
    texts = "\n".join(producers | {binary.facts.code.comment for binary in binaries})
    compilers = {
        f"{name} {version}" for name, pattern in _COMPILERS.items() for version in pattern.findall(texts)
    }
    optflags = binaries[0].package.optflags if binaries else None
    found = BuiltWith(
        compilers=tuple(sorted(compilers)),
        options=_code_options(list(producers)),
        optflags=_code_options([f" {optflags or ''}"]),
    )
    return found if found != BuiltWith() else None


def combined(parts: Iterable[BuiltWith | None]) -> BuiltWith | None:
    """Returns what the files of one installed package record together, given what each of them records."""
    known = [part for part in parts if part]
    if not known:
        return None
    options = {option for part in known for option in part.options.split()}
    return BuiltWith(
        compilers=tuple(sorted({compiler for part in known for compiler in part.compilers})),
        options=" ".join(sorted(options)[:_MAX_OPTIONS]),
        optflags=known[0].optflags,
    )


def _code_options(producers: Sequence[str]) -> str:
    options = {option for producer in producers for option in parse_producer(producer).options}
    return " ".join(sorted(option for option in options if not option.startswith("-g"))[:_MAX_OPTIONS])
