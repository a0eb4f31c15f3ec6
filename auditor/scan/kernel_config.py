"""Reads a kernel's `.config`, as shipped in /boot and /lib/modules or shown by /proc/config.gz."""

import re

from unwind_audit.rules.causes.kernel import stack_options
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.unwind.architecture import architectures, named

_OPTION = re.compile(r"^CONFIG_(\w+)=(.*?)\r?$", re.M)
_HEADING = re.compile(r"^# Linux/(\S+) (\S+) Kernel Configuration", re.M)
_RELEASE_IN_PATH = re.compile(r"(?:^|/)config-(\d+\.\d+[^/]*?)(?:\.gz)?$|/modules/(\d+\.\d+[^/]*)/config$")

# Their configs are headed with the name of an architecture that we know, or with that of its family.
_NARROW_RELATIVES = {"ppc": "PPC", "riscv32": "RISCV"}


def kernel_facts(path: str, text: str, arch_hint: str = "") -> KernelFacts | None:
    """Reads a whole kernel config. It returns None for a fragment or a defconfig, which omits too much."""
    options = {match[1]: match[2] for match in _OPTION.finditer(text)}
    heading = _HEADING.search(text)
    # No hand-written fragment sets the HAVE_ options: the architecture selects them.
    if not options or not (heading or any(name.startswith("HAVE_") for name in options)):
        return None
    arch = _architecture(options) or (heading[1] if heading else arch_hint)
    known = named(arch)
    in_path = _RELEASE_IN_PATH.search(path)
    release = in_path[1] or in_path[2] if in_path else heading[2] if heading else ""
    kept = {name: options[name] for name in stack_options() if name in options}
    return KernelFacts(path, known.name if known else arch, release, kept)


def _architecture(options: dict[str, str]) -> str:
    enabled = {option for option, value in options.items() if value == "y"}
    fitting = [a for a in architectures() if a.kernel.config and enabled.issuperset(a.kernel.config)]
    if fitting:
        return max(fitting, key=lambda arch: len(arch.kernel.config)).name
    return next((name for name, option in _NARROW_RELATIVES.items() if option in enabled), "")
