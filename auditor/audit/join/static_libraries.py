"""Finds the static libraries of other source packages from which a binary has its functions at fault.

Two functions are the same if their names and their sizes are. Names alone count only where sizes cannot be
compared, and then only if several of them are distinctive: many programs have a `parse` and an `init`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from unwind_audit.auditor.scan.signatures import Signature, unpacked
from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.joined import LinkedArchive
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, chain_of

Key = TypeVar("Key", bound=Hashable)

_ENOUGH_PLAIN_FUNCTIONS = 4
_ENOUGH_DISTINCTIVE_NAMES = 3
_RELAXING = ("riscv64",)  # Its linker shortens calls, and so changes the sizes of functions.


@frozen
class Code:
    """Lists the functions of a static library, or those of a linked binary that are at fault."""

    path: str
    package: str
    source: str
    arch: str
    signatures: str
    build_time: int | None = None
    keeps_chain: bool = False
    is_sample: bool = False  # It has more functions than `signatures` lists.


def linked_archives(
    binaries: Mapping[Key, Code], archives: Iterable[Code]
) -> dict[Key, tuple[LinkedArchive, ...]]:
    """Returns the archives of each binary whose faults all come from other source packages' archives."""
    faults = {key: set(unpacked(binary.signatures)) for key, binary in binaries.items()}
    wanted = {signature.name for signatures in faults.values() for signature in signatures}
    defined = defaultdict[int, list[tuple[Code, int]]](list)
    for archive in archives if wanted else ():
        for name, size in unpacked(archive.signatures):
            if name in wanted:
                defined[name].append((archive, size))
    found = {key: _origins(binaries[key], signatures, defined) for key, signatures in faults.items()}
    return {key: origins for key, origins in found.items() if origins}


def archives_in_tree(packages: Iterable[PackageFacts]) -> dict[tuple[str, str], tuple[LinkedArchive, ...]]:
    """Returns `linked_archives` for the binaries of a tree, by `PackageFacts.input` and path."""

    def having_signatures(is_archive: bool) -> Iterator[tuple[PackageFacts, BinaryFacts]]:
        for package in packages:
            for binary in package.binaries if package.is_packaged else ():
                if binary.code.signatures and (binary.kind is BinaryKind.STATIC_ARCHIVE) == is_archive:
                    yield package, binary

    binaries = {
        (package.input, each.path): _code(package, each) for package, each in having_signatures(False)
    }
    return linked_archives(binaries, (_code(*pair) for pair in having_signatures(True)))


def _code(package: PackageFacts, binary: BinaryFacts) -> Code:
    return Code(
        binary.path,
        package.name,
        package.source or package.name,
        binary.arch,
        binary.code.signatures,
        package.provenance.build_time if package.provenance else None,
        chain_of(binary.code.tally, Thresholds()) is Chain.ON,
    )


def _origins(
    binary: Code, faults: set[Signature], defined: Mapping[int, list[tuple[Code, int]]]
) -> tuple[LinkedArchive, ...]:
    equal, named = defaultdict[Code, set[Signature]](set), defaultdict[Code, set[Signature]](set)
    for fault in faults:
        for archive, size in defined.get(fault.name, ()):
            if archive.arch != binary.arch:
                continue
            if archive.keeps_chain:  # The binary can have only the code of an earlier build of it.
                if _was_built_first(binary, archive):
                    named[archive].add(fault)
            elif not (size and fault.size) or binary.arch in _RELAXING:
                named[archive].add(fault)
            elif size == fault.size:
                equal[archive].add(fault)
    proven = [
        (archive, found)
        for archive, found in equal.items()
        if _distinctive(found) or len(found) >= _ENOUGH_PLAIN_FUNCTIONS
    ]
    proven += [
        (each, found) for each, found in named.items() if _distinctive(found) >= _ENOUGH_DISTINCTIVE_NAMES
    ]
    proven.sort(
        key=lambda pair: (-len(pair[1]), pair[0].source != binary.source, pair[0].keeps_chain, pair[0].path)
    )

    origins, unexplained = [], set(faults)
    for archive, found in proven:
        if not found.isdisjoint(unexplained):
            origins.append(archive)
            unexplained -= found
    if any(archive.source == binary.source for archive in origins):
        return ()
    if unexplained and not any(archive.is_sample for archive in origins):
        return ()
    return tuple(LinkedArchive(each.path, each.package, each.source, each.keeps_chain) for each in origins)


def _distinctive(signatures: Iterable[Signature]) -> int:
    return sum(signature.is_distinctive for signature in signatures)


def _was_built_first(binary: Code, archive: Code) -> bool:
    return binary.build_time is not None and binary.build_time <= (archive.build_time or -1)
