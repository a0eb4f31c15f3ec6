"""From two Results to a Diff."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from unwind_audit.auditor.audit.former_names import with_current_names
from unwind_audit.auditor.audit.gate import scope
from unwind_audit.auditor.commands.diff import details
from unwind_audit.auditor.commands.diff.effects import Effects
from unwind_audit.auditor.commands.diff.pairing import ComparedPackage, paired_files, paired_units
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.content import overview
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.diff import KINDS, Change, Detail, Diff, Kind, Side, Sizes, Total
from unwind_audit.reports.model.result import Binary, Result
from unwind_audit.text import listed


def compare(old: Result, new: Result, names: tuple[str, str], selection: Selection) -> Diff:
    """`names` are what the user called the two sides."""
    effects = Effects(old, new, selection)
    comparer = _Comparer(old, new, effects)
    renamed = with_current_names(old, new.packages, new.run.inputs)
    changes = [comparer.change(*pair) for pair in paired_units(renamed, new, selection)]
    changes.sort(key=lambda change: (KINDS.index(change.change), change.package, change.arch))
    measured, survey = effects.measured(), Survey(new)
    paired = bool(measured) or any(change.change not in ("added", "removed") for change in changes)
    before, after = (
        _side(names[0], Survey(old), selection, paired),
        _side(names[1], survey, selection, paired),
    )
    compared = {change.source or change.package for change in changes}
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
        remaining=tuple(
            work
            for work in survey.work()
            if work.source in compared and any(map(selection.wants_arch, work.arches))
        ),
        notes=(*_notes(old, new, comparer), *effects.notes()),
    )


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
            self._effects.add_repaired(change.source or change.package, change.arch)

    def _files(self, old: ComparedPackage, new: ComparedPackage) -> tuple[list[Detail], Sizes]:
        found: list[Detail] = []
        total = Sizes()
        for before, after in paired_files(old, new):
            if before and after:
                found += details.of_pair(before, after, self._old_coverage, self._new_coverage)
                if (a := before.binary) and (b := after.binary) and _is_rebuilt(a, b):
                    sizes = Sizes(
                        old_code=a.code_size,
                        new_code=b.code_size,
                        old_tables=a.table_size,
                        new_tables=b.table_size,
                    )
                    self._effects.add_rebuilt(a, b, sizes)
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


def _is_rebuilt(old: Binary, new: Binary) -> bool:
    """Binaries that are the same on both sides would only dilute the change in size."""
    return not old.build_id or replace(old, path=new.path) != new


def _overall(found: Sequence[Detail]) -> Kind:
    """No improvement makes up for a regression."""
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
