"""Compares two Results, and makes a Diff of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from unwind_audit.auditor.audit.former_names import with_current_names
from unwind_audit.auditor.audit.gate import scope
from unwind_audit.auditor.audit.unread import package_of
from unwind_audit.auditor.commands.diff import details
from unwind_audit.auditor.commands.diff.effects import Effects
from unwind_audit.auditor.commands.diff.pairing import ComparedPackage, paired_files, paired_units
from unwind_audit.auditor.commands.track.builds import identity
from unwind_audit.auditor.commands.track.rebuild import Rebuild
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.content import overview
from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.diff import KINDS, Change, Detail, Diff, Kind, Side, Sizes, Total
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.model.track import TrackedSource
from unwind_audit.reports.model.work import Work
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.text import listed

Pair = tuple[ComparedPackage | None, ComparedPackage | None]


def compare(old: Result, new: Result, names: tuple[str, str], selection: Selection) -> Diff:
    """Compares two results. `names` are what the user called the two sides."""
    rebuild = Rebuild(selection)
    rebuild.add(old)
    is_whole = rebuild.add(new).is_whole
    effects = Effects(old, new, selection)
    comparer = _Comparer(old, new, effects)
    renamed = with_current_names(old, new.packages, new.run.inputs)
    changes, paired = [], False
    for was, now in _readable(paired_units(renamed, new, selection), old, new):
        paired |= bool(was and now)
        # A side repository lies over the old side, so what it leaves out stays as it was.
        changes.append(comparer.change(was, now if now or is_whole else was))
    changes.sort(key=lambda change: (KINDS.index(change.change), change.package, change.arch))
    measured, survey = effects.measured(), Survey(new)
    paired |= bool(measured)
    present = {(c.source or c.package, canonical_arch(c.arch)) for c in changes if c.change != "removed"}
    sources = [each for each in rebuild.sources() if (each.name, each.arch) in present]
    before, after = (
        _side(names[0], Survey(old), selection, paired),
        _side(names[1], survey, selection, paired),
    )
    compared = {change.source or change.package for change in changes}
    work = (
        each
        for each in survey.work()
        if each.source in compared and any(map(selection.wants_arch, each.arches))
    )
    under_way = _arches_under_way(sources, comparer.repaired_arches)
    after = replace(
        after, missing_defaults=tuple(each for each in after.missing_defaults if each.arch not in under_way)
    )
    return Diff(
        regressed=any(change.change == "regressed" for change in changes),
        complete=before.complete and after.complete,
        old=before,
        new=after,
        total=comparer.overall.total("all"),
        architectures=tuple(tally.total(arch) for arch, tally in sorted(comparer.by_arch.items())),
        changes=tuple(changes),
        effects=measured,
        projections=effects.projected(),
        flag_changes=effects.flag_changes(),
        differences=effects.differences(),
        remaining=tuple(_own_work(work, sources)),
        sources=tuple(replace(each, findings=()) for each in sources if each.state != "done"),
        notes=(*_notes(old, new, comparer), *_subset(names, is_whole or not paired), *effects.notes()),
    )


def _readable(pairs: Iterable[Pair], old: Result, new: Result) -> Iterator[Pair]:
    """Leaves out a package that one side has and could not read: it was neither added nor removed."""
    unread_before, unread_after = (
        {(each.package, canonical_arch(each.arch)) for each in map(package_of, side.problems)}
        for side in (old, new)
    )
    for was, now in pairs:
        if not (
            (was and not now and was.key in unread_after) or (now and not was and now.key in unread_before)
        ):
            yield was, now


def _own_work(work: Iterable[Work], sources: Sequence[TrackedSource]) -> Iterator[Work]:
    """Leaves out the faults that a rebuild alone will repair, in packages that only wait for one."""
    waiting = {(each.name, each.arch) for each in sources if each.state in ("waiting", "blocked")}
    for each in work:
        is_about_flags = each.rule in (*CHAIN_RULES, "build-flags")
        if not (
            is_about_flags and all((each.source, canonical_arch(arch)) in waiting for arch in each.arches)
        ):
            yield each


def _arches_under_way(sources: Sequence[TrackedSource], repaired: set[str]) -> set[str]:
    """Returns the architectures whose default flags are right already, as the rebuilds so far show."""
    failed = Counter(each.arch for each in sources if each.state == "needs-work")
    waiting = Counter(each.arch for each in sources if each.state == "waiting")
    return {arch for arch in repaired if waiting[arch] > failed[arch]}


def _subset(names: tuple[str, str], is_whole: bool) -> Iterator[str]:
    if not is_whole:
        yield f"{names[1]} holds only some of the packages of {names[0]}, so the others count as unchanged."


@dataclass(slots=True)
class _Tally:
    kinds: Counter[Kind] = field(default_factory=Counter)
    old_chains: Counter[str] = field(default_factory=Counter)
    new_chains: Counter[str] = field(default_factory=Counter)
    sizes: Sizes = field(default_factory=Sizes)

    def add(self, change: Change, old_chains: Counter[str], new_chains: Counter[str]) -> None:
        self.kinds[change.change] += 1
        self.old_chains.update(old_chains)
        self.new_chains.update(new_chains)
        self.sizes += change.sizes

    def total(self, arch: str) -> Total:
        return Total(
            arch=arch,
            packages={kind: self.kinds[kind] for kind in KINDS},
            old_chains=overview.in_order(self.old_chains),
            new_chains=overview.in_order(self.new_chains),
            sizes=self.sizes,
        )


class _Comparer:
    """Keeps only counts of the packages that it has compared."""

    def __init__(self, old: Result, new: Result, effects: Effects) -> None:
        self.overall = _Tally()
        self.by_arch = defaultdict[str, _Tally](_Tally)
        self.added_without_chain: set[str] = set()
        self.repaired_arches: set[str] = set()
        self._old_coverage, self._new_coverage = details.Coverage(old), details.Coverage(new)
        self._is_complete = new.complete
        self._effects = effects

    def change(self, old: ComparedPackage | None, new: ComparedPackage | None) -> Change:
        unit = new or old
        assert unit is not None
        found, sizes = self._files(old, new) if old and new else ([], Sizes())
        kind: Kind = "added" if old is None else "removed" if new is None else _overall(found)
        if new and not old:
            found = [details.of_newcomer(file) for file in new.files]
        change = Change(
            package=unit.packages[0].name,
            arch=unit.packages[0].arch,
            change=kind,
            source=unit.packages[0].source,
            old_version=old.version if old else "",
            new_version=new.version if new else "",
            details=tuple(sorted(found, key=lambda detail: (KINDS.index(detail.change), detail.path))),
            sizes=sizes,
        )
        self._count(change, _chains(old), _chains(new))
        return change

    def _count(self, change: Change, before: Counter[str], after: Counter[str]) -> None:
        for tally in (self.overall, self.by_arch[change.arch]):
            tally.add(change, before, after)
        if change.change == "added" and (after["off"] or after["partial"]):
            self.added_without_chain.add(change.package)
        elif after["on"] > before["on"] or (
            after["partial"] > before["partial"] and after["off"] < before["off"]
        ):
            self.repaired_arches.add(canonical_arch(change.arch))
            self._effects.add_repaired(change.source or change.package, change.arch)

    def _files(self, old: ComparedPackage, new: ComparedPackage) -> tuple[list[Detail], Sizes]:
        found: list[Detail] = []
        total = Sizes()
        for before, after in paired_files(old, new):
            if before and after:
                found += details.of_pair(before, after, self._old_coverage, self._new_coverage)
                if (a := before.binary) and (b := after.binary) and identity(a) != identity(b):
                    sizes = Sizes(
                        old_code=a.code_size,
                        new_code=b.code_size,
                        old_tables=a.table_size,
                        new_tables=b.table_size,
                    )
                    self._effects.add_rebuilt(a, b, sizes, (old.packages[0], new.packages[0]))
                    total += sizes
            elif after:
                found.append(details.of_arrival(after, self._old_coverage))
            elif before:
                found.append(details.of_departure(before, self._is_complete))
        return found, total


def _chains(unit: ComparedPackage | None) -> Counter[str]:
    return (
        Counter(binary.chain for package in unit.packages for binary in package.binaries)
        if unit
        else Counter()
    )


def _overall(found: Sequence[Detail]) -> Kind:
    """Returns the change of a package from those of its files. No improvement makes up for a regression."""
    kinds = {detail.change for detail in found}
    return "regressed" if "regressed" in kinds else "improved" if "improved" in kinds else "unchanged"


def _side(name: str, survey: Survey, selection: Selection, paired: bool) -> Side:
    result = survey.result
    uncompared = scope.uncompared(result, name, selection, paired=paired)
    return Side(
        input=name,
        policy=result.gate.policy,
        version=result.run.version,
        complete=result.complete and not uncompared,
        problems=result.problems + uncompared,
        command=result.run.command,
        missing_defaults=tuple(each for each in survey.missing_defaults if selection.wants_arch(each.arch)),
    )


def _notes(old: Result, new: Result, comparer: _Comparer) -> Iterator[str]:
    if old.gate.policy != new.gate.policy:
        yield f"The sides were judged by different policies, {old.gate.policy} and {new.gate.policy}."
    if old.run.version != new.run.version:
        yield f"The sides were audited by different releases, {old.run.version} and {new.run.version}."
    if names := sorted(comparer.added_without_chain):
        yield f"Added, with binaries that do not keep the chain: {listed(names)}."
