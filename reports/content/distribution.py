"""Recognises a distribution whose default flags do not keep the chain, so that its fix is said once."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from unwind_audit.reports.content.sources import CHAIN_RULES, SourcePackage
from unwind_audit.reports.model.result import Finding, Package, Result
from unwind_audit.reports.model.work import MissingDefault, Unrepaired
from unwind_audit.text import counted

CAUSE = "distribution-default"
UNREPAIRED = "Packages with code that this change will not repair"
ALL_REPAIRED = "No package is known that this change would leave unrepaired."

# Causes, as rules/causes/catalogue.py names them. The default flags cure these.
_NEVER_ASKED = {"opted-out", "flag-missing", "frame-pointer-only", "not-apcs", "thumb"}
# These too, where no build has the flag: the functions that keep a frame need it anyway, as for alloca.
_UNCLEAR = {"escaped-object", "static-library", "undetermined"}
# These show a build that the flags do not reach.
_FLAGS_UNUSED = {
    "flags-ignored": "ignores the flags",
    "flag-missing": "ignores the flags",
    "flag-cancelled": "overrides the flags",
    "opted-out": "turns the flag off",
    "escaped-object": "builds some objects without the flags",
}
_OTHER_TOOLCHAINS = {"rust": "Rust", "go": "Go", "cgo": "cgo", "fortran": "Fortran"}

# An RPM records the flags that it was offered. Of a .deb only the code tells, so it takes more of them.
_FEWEST_SOURCES = {"rpm": 3, "deb": 5}
_MAJORITY = 3  # Source packages that were never asked, for each one that was.

_FIXES = {
    "rpm": "Add `{flags}` to `%optflags` for {arch} in the distribution's rpm macros (in Fedora, the {arch} "
    "line of redhat-rpm-config's `rpmrc`), then rebuild. No spec has to change.",
    "deb": "Add `{flags}` to what `dpkg-buildflags` gives on {arch}, then rebuild. To try it, put these "
    "lines in the builder's /etc/dpkg/buildflags.conf:\n`APPEND CFLAGS {flags}`\n`APPEND CXXFLAGS {flags}`",
}

_Target = tuple[str, str]  # A kind of package, and their architecture.


def title(default: MissingDefault) -> str:
    return f"The distribution does not ask for the flag on {default.arch}"


def evidence(default: MissingDefault) -> str:
    how = "were never offered" if default.kind == "rpm" else "were compiled without"
    others = f"only {counted(default.asked, 'other has', 'others have')}" if default.asked else "no other has"
    return (
        f"{counted(default.unasked, 'source package')} {how} `{default.flags}`, and {others} it. "
        f"This explains {counted(default.findings, 'finding')}."
    )


def fix(default: MissingDefault) -> str:
    return _FIXES[default.kind].format(flags=default.flags, arch=default.arch)


class CauseTally:
    """Counts which source packages have which cause, on each architecture."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._code_arches = defaultdict[_Target, Counter[str]](Counter)
        self._keeping = defaultdict[_Target, set[str]](set)
        self._unasked = defaultdict[_Target, set[str]](set)
        self._explained = defaultdict[_Target, Counter[str]](Counter)  # Findings that the default would cure.
        self._assembly = defaultdict[_Target, dict[str, tuple[int, str]]](dict)  # The most in one file.
        # The index of a finding, by cause and source package.
        self._causes = defaultdict[_Target, dict[str, dict[str, int]]](dict)

    def add_package(self, source: SourcePackage, package: Package) -> None:
        target = (package.kind, package.arch)
        for binary in package.binaries:
            self._code_arches[target][binary.arch or package.arch] += 1
            if binary.chain == "on":
                self._keeping[target].add(source.name)
            if binary.assembly:
                found = (binary.assembly, binary.path)
                self._assembly[target][source.name] = max(
                    found, self._assembly[target].get(source.name, found)
                )

    def add_finding(self, source: SourcePackage, index: int, finding: Finding) -> None:
        target = (source.kind, finding.arch)
        if _was_never_asked(finding):
            self._unasked[target].add(source.name)
        if _may_be_unasked(finding):
            self._explained[target][source.name] += 1
        if finding.rule in CHAIN_RULES:
            self._causes[target].setdefault(finding.cause, {}).setdefault(source.name, index)

    def retold(self, source: SourcePackage, finding: Finding) -> Finding:
        """Returns the finding with the distribution as its cause, if the whole tree shows that it is."""
        target = (source.kind, finding.arch)
        default = self.missing_defaults.get(target)
        if not (default and _may_be_unasked(finding)) or self._was_asked(target, source.name):
            return finding
        message = finding.message
        if finding.rule in CHAIN_RULES:
            message = f"{message.rpartition(': ')[0] or message}: the distribution does not ask for the flag"
        return replace(finding, cause=CAUSE, message=message, fix=fix(default))

    @cached_property
    def missing_defaults(self) -> dict[_Target, MissingDefault]:
        return {
            target: MissingDefault(
                kind=target[0],
                arch=target[1],
                flags=self._flags(target),
                unasked=len(self._unasked[target]),
                asked=self._asked(target),
                findings=sum(
                    n for name, n in self._explained[target].items() if not self._was_asked(target, name)
                ),
                unrepaired=tuple(self._unrepaired(target)),
            )
            for target in sorted(self._unasked)
            if self._lacks_default(target)
        }

    def _was_asked(self, target: _Target, source: str) -> bool:
        has_flag = source in self._keeping[target] or source in self._causes[target].get("flags-ignored", ())
        return has_flag and source not in self._unasked[target]

    def _asked(self, target: _Target) -> int:
        sources = self._keeping[target].union(self._causes[target].get("flags-ignored", ()))
        return sum(self._was_asked(target, source) for source in sources)

    def _lacks_default(self, target: _Target) -> bool:
        fewest = _FEWEST_SOURCES.get(target[0])
        return bool(fewest and len(self._unasked[target]) >= max(fewest, _MAJORITY * self._asked(target)))

    def _has_default(self, target: _Target) -> bool:
        return self._asked(target) >= len(self._unasked[target])

    def _flags(self, target: _Target) -> str:
        arches = [arch for arch, _ in self._code_arches[target].most_common(1)]
        given = (check.flags for check in self._result.checks if check.arch in arches and check.flags)
        return next(given, "")

    def _unrepaired(self, target: _Target) -> list[Unrepaired]:
        found = {
            (each.why, each.source): each
            for each in (*self._beyond_flags(target), *self._ignoring_flags(target))
        }
        return [found[key] for key in sorted(found)]

    def _beyond_flags(self, target: _Target) -> Iterator[Unrepaired]:
        for name, (_, path) in self._assembly[target].items():
            yield Unrepaired(source=name, why="assembly", path=path)
        for cause in self._causes[target].keys() - _NEVER_ASKED - _UNCLEAR - {"unknown"}:
            for name, finding in self._examples(target, cause):
                yield Unrepaired(source=name, why=_obstacle(finding), path=finding.path)

    def _ignoring_flags(self, target: _Target) -> Iterator[Unrepaired]:
        """Yields the builds that ignore the flags on another architecture, which has them by default."""
        flags = self._flags(target)
        for other in [each for each in self._causes if each != target and self._has_default(each)]:
            for cause, words in _FLAGS_UNUSED.items():
                for name, finding in self._examples(other, cause):
                    if name in self._unasked[target] and _would_recur(finding, flags):
                        yield Unrepaired(source=name, why=f"{words} on {other[1]}", path=finding.path)

    def _examples(self, target: _Target, cause: str) -> Iterator[tuple[str, Finding]]:
        indices = self._causes[target].get(cause, {})
        return ((name, self._result.findings[index]) for name, index in indices.items())


def _would_recur(finding: Finding, flags: str) -> bool:
    """Returns whether a fault on another architecture would also defeat `flags`.

    `-fomit-frame-pointer` does not cancel a back chain, unless it stands in the place of all the flags.
    """
    was_offered = finding.cause == "flags-ignored" or any("OPTFLAGS has" in each for each in finding.evidence)
    omits = finding.cause == "flag-cancelled" or finding.arch == "aarch64"  # Which keeps frames unasked.
    return not omits or was_offered or "frame-pointer" in flags


def _was_never_asked(finding: Finding) -> bool:
    return finding.rule in CHAIN_RULES and finding.cause in _NEVER_ASKED


def _may_be_unasked(finding: Finding) -> bool:
    if finding.rule in CHAIN_RULES:
        return finding.cause in _NEVER_ASKED or finding.cause in _UNCLEAR
    return finding.rule == "build-flags" and " compiled without " in finding.message  # Not: cancelled.


def _obstacle(finding: Finding) -> str:
    if language := _OTHER_TOOLCHAINS.get(finding.cause):
        return f"another toolchain ({language})"
    known = {"assembly": "assembly", "other-toolchain": "another toolchain", **_FLAGS_UNUSED}
    return known.get(finding.cause) or finding.message.rpartition(": ")[2]
