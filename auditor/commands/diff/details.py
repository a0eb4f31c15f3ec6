"""Says whether a file got better or worse. What can no longer be seen has not improved."""

from collections import Counter
from collections.abc import Iterator

from unwind_audit.auditor.audit.gate.baseline import WORSE_POINTS
from unwind_audit.auditor.commands.diff.pairing import ComparedFile
from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.model.diff import Detail, Kind
from unwind_audit.reports.model.result import Binary, Finding, Result
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.rules.evaluate import UNKNOWN_CAUSE

_RANK = {"off": 0, "partial": 1, "on": 2}
_LACKING = ("off", "partial")


class Coverage:
    """Knows where a rule was not applied, so that the absence of a finding there is not taken for a pass."""

    def __init__(self, result: Result) -> None:
        self._idle = {
            (check.rule, canonical_arch(check.arch))
            for check in result.checks
            if check.severity in ("off", "note") or (check.not_checked and not (check.passed or check.failed))
        }
        self._named: set[tuple[str, str, str]] = set()
        self._unnamed = Counter[tuple[str, str]]()
        for each in result.unchecked:
            arch = canonical_arch(each.arch)
            self._named.update((each.rule, arch, path) for path in each.examples)
            self._unnamed[each.rule, arch] += max(each.count - len(each.examples), 0)

    def missed(self, rule: str, file: ComparedFile) -> bool:
        """Tells whether `rule` is known not to have been applied to `file`."""
        return (rule, file.arch) in self._idle or (rule, file.arch, file.path) in self._named

    def misses_more(self, other: "Coverage", rule: str, arch: str) -> bool:
        """Tells whether more files went unchecked here than in `other`, beyond those that are named."""
        return self._unnamed[rule, arch] > other._unnamed[rule, arch]


def of_pair(
    old: ComparedFile, new: ComparedFile, old_coverage: Coverage, new_coverage: Coverage
) -> Iterator[Detail]:
    if old.binary and new.binary and (change := _chain_change(old.binary, new.binary)):
        yield Detail(path=new.path, change=change, message=_chain_message(old.binary, new.binary))
    before, after = _faults(old), _faults(new)
    for rule, finding in after.items():
        if rule in before:
            change = _extent_change(before[rule].extent, finding.extent)
            if change:
                message = f"{rule} is {'worse' if change == 'regressed' else 'partly fixed'}"
                yield Detail(path=new.path, change=change, message=message)
        elif old_coverage.missed(rule, old):
            yield Detail(
                path=new.path, change="unchanged", message=f"{rule} fails, and was not checked before"
            )
        else:
            yield Detail(path=new.path, change="regressed", message=f"{rule} now fails")
    for rule in before:
        if rule in after:
            continue
        unsure = new_coverage.missed(rule, new) or new_coverage.misses_more(old_coverage, rule, new.arch)
        if unsure or _lost_sight(old, new) or any(each.rule == rule for each in new.findings):
            yield Detail(
                path=new.path, change="unchanged", message=f"{rule} failed, and is not known to pass"
            )
        else:
            yield Detail(path=new.path, change="improved", message=f"{rule} is fixed")


def of_arrival(new: ComparedFile, coverage: Coverage) -> Detail:
    """Describes a new file. A faulty one is a regression, unless the old side would not have shown it."""
    faults = [rule for rule in _faults(new) if not coverage.missed(rule, new)]
    if new.binary and new.binary.chain in _LACKING:
        faults.insert(0, f"chain {new.binary.chain}")
    if faults:
        return Detail(path=new.path, change="regressed", message=f"new, with {', '.join(faults)}")
    return of_newcomer(new)


def of_newcomer(new: ComparedFile) -> Detail:
    message = f"new, with chain {new.binary.chain}" if new.binary else "new"
    return Detail(path=new.path, change="added", message=message)


def of_departure(old: ComparedFile, is_complete: bool) -> Detail:
    if old.binary is None and is_complete:  # It was listed only for its findings.
        return Detail(path=old.path, change="removed", message="no longer has findings, or is gone")
    return Detail(path=old.path, change="removed", message="gone" if is_complete else "gone or unreadable")


def _faults(file: ComparedFile) -> dict[str, Finding]:
    """Returns the findings other than those on the chain. Waived ones count: a waiver repairs nothing."""
    return {
        finding.rule: finding
        for finding in file.findings
        if finding.rule not in CHAIN_RULES and finding.severity != "note" and finding.cause != UNKNOWN_CAUSE
    }


def _lost_sight(old: ComparedFile, new: ComparedFile) -> bool:
    return bool(old.binary and new.binary and new.binary.chain == "unknown" != old.binary.chain)


def _chain_change(old: Binary, new: Binary) -> Kind | None:
    if old.chain == new.chain:
        return _extent_change(_lacking(old), _lacking(new)) if new.chain == "partial" else None
    if old.chain in _RANK and new.chain in _RANK:
        return "improved" if _RANK[new.chain] > _RANK[old.chain] else "regressed"
    if new.chain in _LACKING or (old.chain, new.chain) == ("on", "unknown"):
        return "regressed"
    return "improved" if (old.chain, new.chain) == ("unknown", "on") else "unchanged"


def _extent_change(old: float, new: float) -> Kind | None:
    if abs(new - old) < WORSE_POINTS:
        return None
    return "regressed" if new > old else "improved"


def _lacking(binary: Binary) -> float:
    """Returns the percentage of the calling functions that do not keep the chain."""
    return 100 - 100 * binary.functions.keeps / (binary.functions.callers or 1)


def _chain_message(old: Binary, new: Binary) -> str:
    if old.chain != new.chain:
        return f"chain {old.chain} to {new.chain}"
    before, after = (f"{each.functions.keeps:,} of {each.functions.callers:,}" for each in (old, new))
    return f"callers that keep the chain: {before} to {after}"
