"""Says what a kernel can do for stacks, for the rule `kernel-config` and for `doctor`."""

from enum import Enum, auto

from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.unwind.architecture import ChainKind, KernelTraits, architectures, named
from unwind_audit.unwind.walks.kernel import kernel_version, walker_for, walkers_of

# What the kernel unwinds its own stack with, best first.
_KERNEL_UNWINDERS = {
    "UNWINDER_ORC": "ORC tables",
    "UNWINDER_ARM": "EHABI tables",
    "ARM_UNWIND": "EHABI tables",
    "UNWINDER_FRAME_POINTER": "frame pointers",
    "FRAME_POINTER": "frame pointers",
}
_DUMP_OPTIONS = ("HAVE_PERF_REGS", "HAVE_PERF_USER_STACK_DUMP")

_USE_DUMPS = "record with `perf record --call-graph dwarf` or `unwind-audit record`"


class Support(Enum):
    SOUND = auto()
    UNKNOWN = auto()
    FLAWED = auto()
    ABSENT = auto()


@frozen
class Ability:
    id: str
    state: Support
    message: str
    fix: str = ""


def stack_options() -> list[str]:
    """Returns the options of a kernel's config that bear on stacks."""
    own = sorted({arch.kernel.unwinder_option for arch in architectures()} - {""})
    return ["PERF_EVENTS", "UNWINDER_GUESS", *_KERNEL_UNWINDERS, *own, *_DUMP_OPTIONS]


def user_walker(machine: str, release: str) -> Ability:
    """Says whether the kernel follows user stacks, and with which variant of its walker."""

    def found(state: Support, message: str, fix: str = "") -> Ability:
        return Ability("user-walker", state, message, fix)

    arch = named(machine)
    if arch and arch.chain_kind is ChainKind.NONE:
        return found(Support.ABSENT, f"no Linux release walks user stacks on {arch.name}", _USE_DUMPS)
    if arch is None or not (variants := walkers_of(arch)):
        message = f"unwind-audit knows no kernel walker for {machine or 'an unnamed architecture'}"
        return found(Support.UNKNOWN, message, "check the call graphs with perf itself")
    if len(variants) > 1 and kernel_version(release) is None:
        message = f"the walker on {arch.name} depends on the kernel's release, which is not known"
        return found(
            Support.UNKNOWN, message, "check `uname -r`, and name the walker to `replay` with --walker"
        )
    walker = walker_for(arch, release)
    sound = next(variant.name for variant in variants if not variant.defect)
    upgrade = f"use a kernel that has the {sound} walker or a backport of it, or {_USE_DUMPS}"
    kernel = f"Linux {release}" if release else "the kernel"
    if walker is None:
        return found(Support.ABSENT, f"{kernel} has no walker for user stacks on {arch.name}", upgrade)
    if walker.defect:
        return found(
            Support.FLAWED, f"{kernel} has the {walker.name} walker. {walker.defect.rstrip('.')}", upgrade
        )
    return found(Support.SOUND, f"{kernel} has the {walker.name} walker for user stacks")


def configured_abilities(kernel: KernelFacts) -> list[Ability]:
    if kernel.options.get("PERF_EVENTS") != "y":
        message = "CONFIG_PERF_EVENTS is off, so nothing can be sampled"
        return [Ability("perf-events", Support.ABSENT, message, "set CONFIG_PERF_EVENTS=y")]
    return [_kernel_stacks(kernel), _stack_dumps(kernel)]


def _kernel_stacks(kernel: KernelFacts) -> Ability:
    arch = named(kernel.arch)
    traits = arch.kernel if arch else KernelTraits()
    wanted = traits.unwinder_option
    enabled = [option for option, value in kernel.options.items() if value == "y"]
    shared = next((option for option in _KERNEL_UNWINDERS if option in enabled), "")
    if traits.unwinder and not wanted:
        method = traits.unwinder
    elif traits.unwinder and wanted in enabled:
        method = f"{traits.unwinder} (CONFIG_{wanted})"
    elif shared and not traits.unwinder and "UNWINDER_GUESS" not in enabled:
        method = f"{_KERNEL_UNWINDERS[shared]} (CONFIG_{shared})"
    elif not wanted:
        message = f"unwind-audit does not know how kernel stacks are unwound on {kernel.arch}"
        return Ability("kernel-stacks", Support.UNKNOWN, message, "check the call graphs with perf itself")
    else:
        message = "kernel stacks are guesswork without CONFIG_FRAME_POINTER or a replacement for it"
        return Ability("kernel-stacks", Support.FLAWED, message, f"set CONFIG_{wanted}=y")
    return Ability("kernel-stacks", Support.SOUND, f"kernel stacks come from {method}")


def _stack_dumps(kernel: KernelFacts) -> Ability:
    missing = [f"CONFIG_{option}" for option in _DUMP_OPTIONS if kernel.options.get(option) != "y"]
    if not missing:
        return Ability("stack-dumps", Support.SOUND, "user registers and stack dumps can be sampled")
    message = f"`--call-graph dwarf` cannot work without {' and '.join(missing)}"
    fix = "use a newer kernel: the architecture's code provides user stack dumps, and no option turns them on"
    return Ability("stack-dumps", Support.FLAWED, message, fix)
