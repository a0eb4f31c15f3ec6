"""Finds the few among very many globs that match a name, without trying each."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from fnmatch import fnmatchcase

from unwind_audit.versions import unversioned

_ENDS = re.compile(r"([^*?[]*).*?([^*?\]]*)", re.DOTALL)  # The plain text before and after the wildcards.


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def matches(text: str, globs: Iterable[str]) -> bool:
    # Equality first, for names such as `operator[]` and /usr/bin/[.
    return any(text == glob or fnmatchcase(text, glob) for glob in globs)


class GlobIndex:
    """Of lists of globs, which are known by their position."""

    def __init__(self, lists: Iterable[Iterable[str]]) -> None:
        self._owners: dict[str, set[int]] = defaultdict(set)
        for position, globs in enumerate(lists):
            for glob in globs:
                self._owners[glob].add(position)
        self._by_stem: dict[str, list[str]] = defaultdict(list)  # Plain names, without their versions.
        self._by_ends: dict[tuple[str, str], list[str]] = defaultdict(list)
        for glob in self._owners:
            if is_glob(glob) and (ends := _ENDS.fullmatch(glob)):
                start, end = ends[1], ends[2]
                self._by_ends[(start, "") if len(start) > len(end) else ("", end)].append(glob)
            else:
                self._by_stem[unversioned(glob)].append(glob)
        self._lengths = {(len(start), len(end)) for start, end in self._by_ends}
        self._present: Container[str] = ()
        self._gone: dict[str, list[str]] = {}  # By stem: its names that are not in `_present`.

    def matching(self, name: str, present: Container[str] | None = None) -> list[set[int]]:
        """The owners of each glob that matches.

        Given the names that are `present`, a plain name that is gone stands for its other versions.
        """
        ends = {(name[:start], name[len(name) - end :]) for start, end in self._lengths}
        found = [glob for key in ends for glob in self._by_ends.get(key, ()) if fnmatchcase(name, glob)]
        if present is not None and self._by_stem:
            found += self._predecessors(unversioned(name), present)
        return [self._owners[glob] for glob in (name, *found) if glob in self._owners]

    def _predecessors(self, stem: str, present: Container[str]) -> list[str]:
        if stem not in self._by_stem:
            return []
        if present is not self._present:
            self._present, self._gone = present, {}
        if stem not in self._gone:
            self._gone[stem] = [name for name in self._by_stem[stem] if name not in present]
        return self._gone[stem]
