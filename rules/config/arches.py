"""Gives each architecture one name, so that options, policies, waivers and packages agree."""

from functools import lru_cache

from unwind_audit.unwind.architecture import architectures, named

NO_ARCH = "noarch"

# What distributions build for besides the architectures that we know, with dpkg's and ELF's other names.
_OTHERS = {
    NO_ARCH: ("all",),
    "alpha": (),
    "hppa": ("parisc",),
    "ia64": ("ia_64",),
    "loongarch64": ("loong64", "loongarch"),
    "m68k": ("68k",),
    "ppc": ("powerpc",),
    "riscv32": (),
    "s390": (),
    "sh4": ("sh",),
    "sparc64": ("sparcv9",),
    "x32": ("x86_64-32le",),
}
_OTHER_SPELLINGS = {spelling: name for name, aliases in _OTHERS.items() for spelling in (name, *aliases)}


@lru_cache(maxsize=256)
def canonical_arch(name: str) -> str:
    """Returns our name for an architecture, such as `aarch64` for `ARM64`. Others go to lower case."""
    name = name.strip().lower()
    return known.name if (known := named(name)) else _OTHER_SPELLINGS.get(name, name)


def is_arch(name: str) -> bool:
    return named(name) is not None or canonical_arch(name) in _OTHERS


def arch_spellings() -> list[str]:
    ours = [spelling for arch in architectures() for spelling in (arch.name, *arch.aliases)]
    return [*ours, *_OTHER_SPELLINGS]
