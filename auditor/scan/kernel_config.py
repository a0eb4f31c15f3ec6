"""Reads a kernel's `.config`, as shipped in /boot and /lib/modules or shown by /proc/config.gz."""

import re

from unwind_audit.rules.causes.kernel import STACK_OPTIONS
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.unwind.architecture import named

_OPTION = re.compile(r"^CONFIG_(\w+)=(.*?)\r?$", re.M)
_HEADING = re.compile(r"^# Linux/(\S+) (\S+) Kernel Configuration", re.M)
_RELEASE_IN_PATH = re.compile(r"(?:^|/)config-(\d+\.\d+[^/]*?)(?:\.gz)?$|/modules/(\d+\.\d+[^/]*)/config$")

# The first entry whose options are all set.
_ARCHITECTURES = (
    ("x86_64", "X86_64"),
    ("i686", "X86_32"),
    ("aarch64", "ARM64"),
    ("arm", "ARM"),
    ("s390x", "S390"),
    ("ppc64le", "PPC64 CPU_LITTLE_ENDIAN"),
    ("ppc64", "PPC64"),
    ("ppc", "PPC"),
    ("riscv64", "RISCV 64BIT"),
    ("riscv32", "RISCV"),
    ("mips64el", "MIPS 64BIT CPU_LITTLE_ENDIAN"),
    ("mips64", "MIPS 64BIT"),
    ("mipsel", "MIPS CPU_LITTLE_ENDIAN"),
    ("mips", "MIPS"),
)


def kernel_facts(path: str, text: str, arch_hint: str = "") -> KernelFacts | None:
    """None if the text is not a whole kernel config. A fragment or a defconfig leaves too much unsaid."""
    options = {match[1]: match[2] for match in _OPTION.finditer(text)}
    heading = _HEADING.search(text)
    # No hand-written fragment sets the HAVE_ options: the architecture selects them.
    if not options or not (heading or any(name.startswith("HAVE_") for name in options)):
        return None
    fitting = (name for name, needs in _ARCHITECTURES if all(options.get(o) == "y" for o in needs.split()))
    arch = next(fitting, "") or (heading[1] if heading else arch_hint)
    known = named(arch)
    in_path = _RELEASE_IN_PATH.search(path)
    release = in_path[1] or in_path[2] if in_path else heading[2] if heading else ""
    kept = {name: options[name] for name in STACK_OPTIONS if name in options}
    return KernelFacts(path, known.name if known else arch, release, kept)
