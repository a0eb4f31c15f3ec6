"""Finds the audited binaries that bear the names of recorded modules."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from unwind_audit.rules.facts.package import CONTAINER_KINDS, BinaryFacts, BinaryKind, PackageFacts
from unwind_audit.unwind.projection.module_names import stems_of


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    facts: BinaryFacts
    package: str
    source: str  # The name to blame: the source package, or else the file's base name.
    input: str

    @property
    def load_name(self) -> str:
        """Returns the name by which a program asks for it."""
        return self.facts.soname or self.facts.path.rpartition("/")[2]


class AuditedBinaries:
    """Keeps, of all the packages, only the binaries that have one of `stems`."""

    def __init__(self, packages: Iterable[PackageFacts], stems: Collection[str]) -> None:
        self._found: defaultdict[tuple[str, str], list[Candidate]] = defaultdict(list)
        seen = set()
        for package in packages:
            for binary in package.binaries:
                own = [stem for stem in stems_of(binary.path, binary.soname) if stem in stems]
                copy = binary.build_id or package.input, binary.installed or binary.path
                if own and binary.kind is not BinaryKind.STATIC_ARCHIVE and copy not in seen:
                    seen.add(copy)
                    owner = package.owning(binary)
                    candidate = Candidate(binary, owner.name, _source(owner, binary), package.input)
                    for stem in own:
                        self._found[binary.arch, stem].append(candidate)

    @property
    def arches(self) -> list[str]:
        return sorted({arch for arch, _ in self._found})

    def named(self, arch: str, stem: str) -> list[Candidate]:
        return self._found.get((arch, stem), [])


def _source(package: PackageFacts, binary: BinaryFacts) -> str:
    return (
        binary.path.rpartition("/")[2] if package.kind in CONTAINER_KINDS else package.source or package.name
    )
