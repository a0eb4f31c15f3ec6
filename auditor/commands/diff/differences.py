"""Finds evidence that two builds differ in more than the flag, so that their difference is not its cost."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple

from unwind_audit.reports.model.cost import BuiltWith
from unwind_audit.reports.model.diff import Difference
from unwind_audit.reports.model.result import Binary, Package
from unwind_audit.text import listed

Clue = tuple[str, str]  # What differs, and the particulars.

_FLAG = re.compile(r"-[fm](no-)?(omit-(leaf-)?frame-pointer|backchain|apcs-frame|arm|thumb)")
# A frame pointer can shorten code, since x86 addresses the stack more briefly by it. A back chain cannot.
_MOST_SHRINKAGE, _MOST_SHRINKAGE_ON_S390X = 0.05, 0.01
_PADDING = 64  # Bytes.
_MOST_GROWTH, _BYTES_PER_FUNCTION = 0.05, 32
_MOST_CHANGE_IN_FUNCTIONS, _FEW_FUNCTIONS = 0.05, 4


class Differences:
    """Gathers the clues of many source packages by their kind."""

    def __init__(self) -> None:
        self._found = defaultdict[str, dict[str, str]](dict)

    def add(self, source: str, clues: Iterable[Clue]) -> None:
        for what, particulars in clues:
            self._found[what].setdefault(source, particulars)

    def all(self) -> tuple[Difference, ...]:
        return tuple(
            Difference(what=what, sources=tuple(sorted(examples)), example=examples[min(examples)])
            for what, examples in self._found.items()
        )


def between_packages(old: Package, new: Package) -> Iterator[Clue]:
    """Yields what the packages record. A rebuild raises the release, so only the upstream version counts."""
    before, after = (package.version.rpartition("-")[0] or package.version for package in (old, new))
    if before and after and before != after:
        yield "the version", f"{before} before, {after} after"
    first, second = old.built_with or BuiltWith(), new.built_with or BuiltWith()
    if first.compilers and second.compilers and first.compilers != second.compilers:
        yield "the compiler", f"{listed(first.compilers)} before, {listed(second.compilers)} after"
    for texts in ((first.options, second.options), (first.optflags, second.optflags)):
        were, are = ({option for option in text.split() if not _FLAG.fullmatch(option)} for text in texts)
        if all(texts) and were != are:
            only = {"before": were - are, "after": are - were}
            parts = (f"{listed(sorted(options), 3)} only {when}" for when, options in only.items() if options)
            yield "other compiler options", ", ".join(parts)


def between_binaries(old: Binary, new: Binary) -> Iterator[Clue]:
    """Yields the changes in the code that the flag cannot have caused."""
    before, after = (sum(astuple(binary.functions)) for binary in (old, new))
    growth = new.code_size - old.code_size
    percent = 100 * abs(growth) / (old.code_size or 1)
    shrinkage = _MOST_SHRINKAGE_ON_S390X if new.arch == "s390x" else _MOST_SHRINKAGE
    if -growth > shrinkage * old.code_size + _PADDING:
        yield "code that became smaller", f"{new.path} lost {percent:.1f}% of its code"
    elif growth > _MOST_GROWTH * old.code_size + _BYTES_PER_FUNCTION * after and new.arch != "arm":
        # On Arm the flags also replace Thumb code, which is far smaller.
        yield "code that grew more than the flag explains", f"{new.path} grew by {percent:.1f}%"
    elif abs(after - before) > _MOST_CHANGE_IN_FUNCTIONS * before + _FEW_FUNCTIONS:
        yield "the number of functions", f"{new.path} had {before:,}, and now has {after:,}"
