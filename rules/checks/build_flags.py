"""Defines the rule `build-flags`."""

from collections.abc import Iterator, Sequence

from unwind_audit.rules.causes.producers import by_setting, unit_groups
from unwind_audit.rules.causes.wording import first_names, share
from unwind_audit.rules.facts.code import UnitGroup
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, NotChecked, Pass, Violation, rule
from unwind_audit.unwind.elf.dwarf.producers import Setting, opposite, parse_producer


@rule(
    "build-flags",
    JoinedBinary,
    title="A source file was compiled without a required flag",
    severity=Severity.WARNING,
)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """GCC records each source file's options in DWARF, as `DW_AT_producer`. Here a flag that the policy
    requires is missing from them, or a later option cancels it. This finds a file without the flag even if
    its code does not break the chain today.

    Recorded options prove less than the code does: they miss an `optimize` pragma, and any object that was
    compiled without `-g`. The rule skips assembly, files without code and the toolchain's start-up files. It
    also skips Clang's output, unless Clang was given `-grecord-command-line`.

    Fix: find the named file in the build log, and make the build compile it with the distribution's CFLAGS,
    with no opposite option after them.
    """
    if not requirements.flags or not binary.facts.code.code_size:
        return NotApplicable()
    if binary.units is None:
        return NotChecked("no DWARF for the binary is among the inputs")
    groups = unit_groups(binary)
    recorded = [g for g in groups if parse_producer(g.producer).records_options and not g.assembly]
    faults = dict(_faults(recorded, requirements.flags))
    if faults:
        return _violation(faults, sum(group.count for group in recorded))
    if any(group.shared_offset is not None for group in groups):
        return NotChecked("the compiler's options are in a dwz file that is not among the inputs")
    return Pass() if recorded else NotChecked("the compiler did not record its options")


def _faults(groups: Sequence[UnitGroup], flags: Sequence[str]) -> Iterator[tuple[str, list[UnitGroup]]]:
    for flag in flags:
        found = by_setting(groups, flag)
        if found[Setting.CANCELLED]:
            yield f"with {opposite(flag)}", found[Setting.CANCELLED]
        if found[Setting.ABSENT]:
            yield f"without {flag}", found[Setting.ABSENT]


def _violation(faults: dict[str, list[UnitGroup]], total: int) -> Violation:
    def files(groups: Sequence[UnitGroup]) -> tuple[int, list[str]]:
        return sum(group.count for group in groups), [source for group in groups for source in group.sources]

    evidence = []
    for how, groups in faults.items():
        count, names = files(groups)
        evidence.append(
            f"built {how}: {first_names(names, count) if names else share(count, total, 'source file')}"
        )
    how, groups = next(iter(faults.items()))
    count, names = files(groups)
    at_fault = {id(group): group.count for each in faults.values() for group in each}
    return Violation(
        f"{share(count, total, 'source file')} {'was' if count == 1 else 'were'} compiled {how}"
        + (f": {first_names(names, count)}" if names else ""),
        "Make the build pass the distribution's CFLAGS and CXXFLAGS for these files, with no opposite option "
        "after them. If they come from another package's static library, rebuild that package first.",
        evidence=tuple(evidence) if len(evidence) > 1 else (),
        extent=100 * sum(at_fault.values()) / total,
    )
