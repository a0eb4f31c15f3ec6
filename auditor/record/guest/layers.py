"""Lists the inputs of a guest, and tells their architecture and their default base."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.record.guest.machines import machines
from unwind_audit.auditor.scan.members import elf_members
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.errors import UnreadableInput
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.file import Elf

Layer = tuple[str, Listing]  # An input, and its files.
_FEDORA_CHROOT = re.compile(r"fedora-(\d+|rawhide)-(\w+)")


def listed(inputs: Iterable[str], arch: str | None, audited: Mapping[str, Ref] | None = None) -> list[Layer]:
    """Whatever `--package` says: a program needs its libraries, audited or not.

    The `audited` refs, by `Ref.shown`, stand for their files, since they know where the run keeps copies.
    """
    selection = Selection((arch, "noarch") if arch else (), debug_repositories=False)
    layers = [(location, resolve([location], selection)) for location in dict.fromkeys(inputs)]
    for _, listing in layers:
        listing.refs = [(audited or {}).get(ref.shown, ref) for ref in listing.refs]
    return layers


def with_guests(arches: Iterable[str]) -> list[str]:
    """Those that have a guest, as x86_64 has and i686 has not. If none has, all, so that each is refused."""
    named = sorted(set(arches) - {"noarch", ""})
    return [arch for arch in named if arch in machines()] or named


def listed_with_arches(inputs: Iterable[str]) -> tuple[list[Layer], list[str]]:
    """The first input that has code gives the architectures, and the later ones are listed for that."""
    layers: list[Layer] = []
    arches: list[str] = []
    for location in dict.fromkeys(inputs):
        layers += listed([location], arches[0] if arches else None)
        arches = arches or _arches_of(layers[-1][1].refs)
    return layers, arches


def _arches_of(refs: Sequence[Ref]) -> list[str]:
    loose = (ref for ref in refs if ref.kind in (Kind.ELF, Kind.TAR))
    return with_guests(canonical_arch(ref.arch) for ref in refs) or next(map(_first_machine, loose), [])


def _first_machine(ref: Ref) -> list[str]:
    for _, blob in elf_members(ref):
        with suppress(UnreadableInput):  # A static archive.
            return [machine_name(Elf(blob))]
    return []


def default_base(layers: Sequence[Layer], arch: str) -> list[Layer]:
    """For a Copr project or build, the Fedora release of its chroot. Copr builds against the updates too."""
    chroots = {build.chroot for _, listing in layers for build in listing.builds}
    releases = sorted(
        {m[1] for chroot in chroots if (m := _FEDORA_CHROOT.fullmatch(chroot)) and m[2] == arch}
    )
    if len(releases) > 1:
        raise UnreadableInput(
            f"a guest cannot mix the chroots of Fedora {' and '.join(releases)}",
            f"name one, as in copr:OWNER/PROJECT/fedora-{releases[0]}-{arch}",
        )
    base = listed((f"fedora:{r}{'' if r == 'rawhide' else '+updates'}/{arch}" for r in releases), arch)
    for _, listing in base:
        if listing.refs:  # A release that is not out yet has no updates.
            listing.problems[:] = [each for each in listing.problems if "updates" not in each.input]
    return base
