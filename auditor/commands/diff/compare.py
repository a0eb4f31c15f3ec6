"""From two Results to a Diff."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from unwind_audit.auditor.commands.diff import details
from unwind_audit.auditor.commands.diff.pairing import (
    ComparedPackage,
    paired,
    paired_files,
    paired_units,
    relative,
)
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.content import overview
from unwind_audit.reports.model.diff import (
    KINDS,
    Change,
    Detail,
    Diff,
    Effect,
    Kind,
    Measurement,
    Side,
    Sizes,
    Total,
)
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Binary, Result
from unwind_audit.text import listed

Compared = tuple[Change, ComparedPackage | None, ComparedPackage | None]

_NOTABLE_FALL = 0.1  # In the share of sound stacks among the samples that could be judged.


def compare(old: Result, new: Result, names: tuple[str, str], selection: Selection) -> Diff:
    """`names` are what the user called the two sides."""
    comparer = _Comparer(old, new)
    compared = [(comparer.change(*pair), *pair) for pair in paired_units(old, new, selection)]
    compared.sort(key=lambda each: (KINDS.index(each[0].change), each[0].package, each[0].arch))
    by_arch: dict[str, list[Compared]] = {}
    for each in compared:
        by_arch.setdefault(each[0].arch, []).append(each)
    effects, unpaired = _effects(old, new, selection)
    return Diff(
        regressed=any(change.change == "regressed" for change, _, _ in compared),
        complete=old.complete and new.complete and bool(compared or effects),
        old=_side(names[0], old),
        new=_side(names[1], new),
        total=_total("all", compared),
        architectures=tuple(_total(arch, by_arch[arch]) for arch in sorted(by_arch)),
        changes=tuple(change for change, _, _ in compared),
        effects=tuple(effects),
        notes=(*_notes(old, new, unpaired), *_cautions(compared, effects)),
    )


class _Comparer:
    def __init__(self, old: Result, new: Result) -> None:
        self._old_coverage, self._new_coverage = details.Coverage(old), details.Coverage(new)
        self._is_complete = new.complete

    def change(self, old: ComparedPackage | None, new: ComparedPackage | None) -> Change:
        unit = new or old
        assert unit is not None
        found, sizes = self._files(old, new) if old and new else ([], Sizes())
        kind: Kind = "added" if old is None else "removed" if new is None else _overall(found)
        if new and not old:
            found = [details.of_newcomer(file) for file in new.files]
        return Change(
            package=unit.packages[0].name,
            arch=unit.packages[0].arch,
            change=kind,
            source=unit.packages[0].source,
            old_version=old.version if old else "",
            new_version=new.version if new else "",
            details=tuple(sorted(found, key=lambda detail: (KINDS.index(detail.change), detail.path))),
            sizes=sizes,
        )

    def _files(self, old: ComparedPackage, new: ComparedPackage) -> tuple[list[Detail], Sizes]:
        found: list[Detail] = []
        sizes = []
        for before, after in paired_files(old, new):
            if before and after:
                found += details.of_pair(before, after, self._old_coverage, self._new_coverage)
                if (a := before.binary) and (b := after.binary) and _is_rebuilt(a, b):
                    sizes.append(
                        Sizes(
                            old_code=a.code_size,
                            new_code=b.code_size,
                            old_tables=a.table_size,
                            new_tables=b.table_size,
                        )
                    )
            elif after:
                found.append(details.of_arrival(after, self._old_coverage))
            elif before:
                found.append(details.of_departure(before, self._is_complete))
        return found, _sum(sizes)


def _is_rebuilt(old: Binary, new: Binary) -> bool:
    """Binaries that are the same on both sides would only dilute the change in size."""
    return not old.build_id or replace(old, path=new.path) != new


def _overall(found: Sequence[Detail]) -> Kind:
    """No improvement makes up for a regression."""
    kinds = {detail.change for detail in found}
    return "regressed" if "regressed" in kinds else "improved" if "improved" in kinds else "unchanged"


def _sum(sizes: Sequence[Sizes]) -> Sizes:
    return Sizes(
        old_code=sum(each.old_code for each in sizes),
        new_code=sum(each.new_code for each in sizes),
        old_tables=sum(each.old_tables for each in sizes),
        new_tables=sum(each.new_tables for each in sizes),
    )


def _total(arch: str, compared: Sequence[Compared]) -> Total:
    kinds = Counter(change.change for change, _, _ in compared)
    return Total(
        arch=arch,
        packages={kind: kinds[kind] for kind in KINDS},
        old_chains=overview.chains(package for _, old, _ in compared if old for package in old.packages),
        new_chains=overview.chains(package for _, _, new in compared if new for package in new.packages),
        sizes=_sum([change.sizes for change, _, _ in compared]),
    )


def _side(name: str, result: Result) -> Side:
    return Side(
        input=name,
        policy=result.gate.policy,
        version=result.run.version,
        complete=result.complete,
        problems=result.problems,
    )


def _effects(old: Result, new: Result, selection: Selection) -> tuple[list[Effect], list[str]]:
    """Recordings pair by name, or as the only ones of their architecture. Also the paths of the others."""
    before, after = (
        [
            (relative(each.path, side.run.inputs), each)
            for each in side.recordings
            if selection.wants_arch(each.arch)
        ]
        for side in (old, new)
    )
    counts = Counter(each.arch for _, each in before) | Counter(each.arch for _, each in after)
    pairs = paired(
        before,
        after,
        lambda item: (item[0], item[1].arch),
        lambda item: item[1].arch if counts[item[1].arch] == 1 else id(item),
    )
    effects = [
        Effect(arch=b[1].arch, old=_measurement(a[1]), new=_measurement(b[1])) for a, b in pairs if a and b
    ]
    return effects, [item[1].path for pair in pairs if None in pair for item in pair if item]


def _measurement(recording: Recording) -> Measurement:
    return Measurement(
        path=recording.path, basis=recording.basis, samples=recording.samples, outcomes=recording.outcomes
    )


def _notes(old: Result, new: Result, unpaired: Sequence[str]) -> Iterator[str]:
    if old.gate.policy != new.gate.policy:
        yield f"The sides were judged by different policies, {old.gate.policy} and {new.gate.policy}."
    if old.run.version != new.run.version:
        yield f"The sides were audited by different releases, {old.run.version} and {new.run.version}."
    if unpaired:
        yield f"The other side has no recording to compare with {listed(unpaired)}."


def _cautions(compared: Sequence[Compared], effects: Sequence[Effect]) -> Iterator[str]:
    """Bad news that is no package's regression."""
    added = (new for _, old, new in compared if new and not old)
    lacking = {
        unit.packages[0].name for unit in added if {"off", "partial"} & set(overview.chains(unit.packages))
    }
    if lacking:
        yield f"Added, with binaries that do not keep the chain: {listed(sorted(lacking))}."
    for effect in effects:
        if (effect.old.basis == "inferred") != (effect.new.basis == "inferred"):
            yield f"Only one recording on {effect.arch} has stack dumps, so their figures do not compare."
        elif _has_fallen(effect):
            yield f"Sound stacks fell on {effect.arch}. Recordings do not decide the exit status."


def _has_fallen(effect: Effect) -> bool:
    old, new = (
        side.outcomes.sound / judged if (judged := side.samples - side.outcomes.inconclusive) else None
        for side in (effect.old, effect.new)
    )
    return old is not None and new is not None and old - new > _NOTABLE_FALL
