"""Answers the questions that several rules about debug files ask."""

from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import BinaryKind, PackageKind
from unwind_audit.rules.requirements import DebugLayout, Requirements
from unwind_audit.rules.rule import NotApplicable, NotChecked

NOT_GIVEN = NotChecked("the debug files are not among the inputs")

_NATIVE = {PackageKind.RPM: DebugLayout.FEDORA, PackageKind.DEB: DebugLayout.DEBIAN}


def is_linked(binary: JoinedBinary) -> bool:
    """Tells whether a linker made it. A static archive's objects have no build-id, and are never split."""
    return binary.facts.kind is not BinaryKind.STATIC_ARCHIVE


def has_debug_layout(binary: JoinedBinary) -> bool:
    """Tells whether a distribution's tools should have split the binary. A wheel's, for one, are not."""
    return is_linked(binary) and binary.package.has_debug_layout(binary.facts)


def has_own_code(binary: JoinedBinary) -> bool:
    """Tells whether a sample can fall in it, as none can in a library of only data or start-up code."""
    code = binary.facts.code
    tally = code.tally
    functions = tally.callers + tally.leaf + tally.unknown + code.assembly.count
    return is_linked(binary) and bool(functions or code.code_size)


def without_file(binary: JoinedBinary) -> NotApplicable | NotChecked:
    """Answers for a rule that needs the absent debug file. If that should be there, another rule says so."""
    wanted = has_own_code(binary) and has_debug_layout(binary) and not binary.facts.debug.has_dwarf
    return NOT_GIVEN if wanted and not binary.debug.searched else NotApplicable()


def layout_of(binary: JoinedBinary, requirements: Requirements) -> DebugLayout:
    if requirements.debug_layout is DebugLayout.NATIVE:
        return _NATIVE.get(binary.package.kind, DebugLayout.ANY)
    return requirements.debug_layout


def mode_fix(binary: JoinedBinary) -> str:
    """Returns the fix if the file's mode kept rpm from splitting it, and otherwise an empty string.

    Some rpm builds clear every library's execute bit after the split, so the mode alone proves nothing.
    A file that rpm passed over still has its symbols; one that the build stripped has none.
    """
    sections = binary.facts.debug
    if binary.package.kind is not PackageKind.RPM or binary.facts.executable or sections.link:
        return ""
    if not (sections.has_symtab or sections.has_dwarf):
        return ""
    return "Install it with mode 0755: rpm splits only ELF files that have an execute bit."
