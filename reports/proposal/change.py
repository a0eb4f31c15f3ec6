"""Holds what a proposal says of the change: the flag, the kernel, the opt-out and the alternatives."""

from collections.abc import Iterator, Sequence

from unwind_audit.reports.content import recordings
from unwind_audit.reports.content.cells import BLANK, Cell, Figure, Prose, Table, share
from unwind_audit.reports.content.figures import percent, size
from unwind_audit.reports.model.diff import FlagChange
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.proposal.markup import Block, Heading, Paragraph
from unwind_audit.text import counted, listed

SOUND = (
    "A stack is sound if the kernel reports every function that was really on it, apart from the few that no "
    "compiler option can show."
)
BENEFIT = (
    "With whole stacks, a profile shows which callers make a function hot, and a flame graph shows the whole "
    "program. That works on a production system as it is installed, with perf and with BPF tools alike."
)
USER_EXPERIENCE = (
    "Those who profile get whole stacks from `perf record --call-graph fp` and from BPF tools, without "
    "rebuilding anything. Other users see no change, except for the extra instructions in each call."
)
DEPENDENCIES = (
    "Packages can be rebuilt in any order, except that static libraries must come before the packages that "
    "link them. A program gains only when the libraries that it runs through are rebuilt too."
)
UNKNOWNS = (
    "A build that hard-codes its flags will ignore the new default. Until it is rebuilt, it cannot be told "
    "from any other.",
    "No flag changes assembly, or the code that a JIT compiler generates. Stacks can still end there.",
    "Each figure holds for its workload alone. A program that makes more calls to short functions pays more.",
)
OPT_OUT = {
    "rpm": "A package that cannot bear the cost opts out with this line in its spec file:",
    "deb": "A package that cannot bear the cost opts out with these lines in debian/rules:",
}

_BACK_CHAIN = (
    "With `-mbackchain`, each function that makes a stack frame stores in it the address of its caller's "
    "frame. These links are the back chain."
)
_FRAME_POINTER = (
    "On {}, each function then keeps a frame pointer: a register that leads to its caller's frame."
)
_WHY_ALL = (
    "The kernel follows the links each time that it takes a sample. One library without them cuts or "
    "garbles every stack that passes through it, so the option helps most as a default."
)
_DEFAULT_DUMP = 8192  # Bytes.
_BYTES_PER_FRAME = 8


def title(changes: Sequence[FlagChange]) -> str:
    """Returns a title such as `Build with -mbackchain on s390x`."""
    flags = changes[0].flags if _is_back_chain(changes) else "frame pointers"
    return f"Build with {flags} on {listed([each.arch for each in changes], 9)}"


def opening(changes: Sequence[FlagChange]) -> str:
    """Returns the first sentences of a proposal, which say what the change is and what it is for."""
    return (
        f"This Change builds packages with {_options(changes)}. The kernel can then follow the chain of "
        "calls in a running program (its stack), so that profilers such as perf show which callers led to "
        "each hot function."
    )


def mechanisms(changes: Sequence[FlagChange]) -> Iterator[str]:
    """Yields the paragraph that explains what the flags do."""
    others = [each.arch for each in changes if each.arch != "s390x"]
    how = [_BACK_CHAIN] if len(others) < len(changes) else []
    how += [_FRAME_POINTER.format(listed(others, 9))] if others else []
    yield f"The distribution's defaults gain {_options(changes)}. {' '.join(how)} {_WHY_ALL}"


def packagings(changes: Sequence[FlagChange]) -> list[str]:
    """Returns the formats of the packages. Loose files are taken to be Fedora's, as the template is."""
    return list(dict.fromkeys("deb" if each.kind == "deb" else "rpm" for each in changes))


def how_it_is_made(changes: Sequence[FlagChange], packaging: str) -> str:
    if packaging == "deb":
        return "The change is made in what `dpkg-buildflags` returns, so no source package has to change."
    text = "The change is made in redhat-rpm-config, so no spec file has to change."
    if _is_back_chain(changes):
        return f"{text} The s390x line of its `rpmrc` gains the macro `%{{_frame_pointers_cflags_s390x}}`."
    return f"{text} Its `rpmrc` gives the options to each build that leaves `%_include_frame_pointers` on."


def opt_out_lines(changes: Sequence[FlagChange], packaging: str) -> list[str]:
    if packaging == "rpm":
        return ["%undefine _include_frame_pointers"]
    flags = " ".join(dict.fromkeys(flag for each in changes for flag in each.flags.split()))
    return [f"export DEB_{name}_MAINT_STRIP = {flags}" for name in ("CFLAGS", "CXXFLAGS")]


def compatibility(changes: Sequence[FlagChange]) -> str:
    text = "There is none. The ABI does not change, so code built with and without the option works together."
    if _is_back_chain(changes):
        return f"{text} A package that uses `-mpacked-stack` with hardware floating point has to opt out."
    return f"{text} Inline assembly that takes the frame pointer's register has to be changed, or to opt out."


def release_note(changes: Sequence[FlagChange]) -> str:
    return f"Packages are now built with {_options(changes)}, so that profilers get whole stacks."


def kernel_needed(changes: Sequence[FlagChange]) -> str:
    """Names the oldest kernel that will do."""
    if not any(each.arch == "s390x" for each in changes):
        return "Every maintained release of Linux can follow frame pointers." if changes else ""
    return (
        "On s390x this needs Linux 6.10 or later: kernels before 6.7 cannot follow a program's stack, and "
        "6.7 to 6.9 add a false frame."
    )


def kernel_used(measured: Sequence[Recording]) -> str:
    """Says which kernel the stacks come from, and whether it recorded them or we replayed its walker."""
    groups: dict[tuple[str, str, str], list[Recording]] = {}
    for each in measured:
        groups.setdefault((each.basis, each.kernel_release, each.walker), []).append(each)
    return " ".join(filter(None, map(_origin_of_stacks, list(groups.values())[:4])))


def alternatives(measured: Sequence[Recording], with_flag: Cell, code: int, tables: int) -> Iterator[Block]:
    """Yields the answer to "why not DWARF or SFrame?". `with_flag` is the share of sound stacks to expect."""
    yield Heading(3, "Why not DWARF or SFrame?")
    yield Paragraph(
        "perf can also unwind with DWARF tables, which needs no rebuild. But the kernel does not read them, "
        "so perf copies the top of the stack into each sample and unwinds it later. The copies make "
        "recordings large, hold the program's data, and lose the outer frames of a deep stack. BPF tools "
        "that take their stacks from the kernel gain nothing."
    )
    if dumped := [each for each in measured if each.dump_size and each.samples]:
        yield Paragraph(
            f"On the same workloads ({counted(_sum(dumped, 'samples'), 'sample')}), the methods give:"
        )
        yield _methods(dumped, with_flag)
    sizes = (
        f" The DWARF unwind tables of these binaries take {size(tables)}, which is {percent(tables, code)} "
        "of the size of their code."
    )
    unseen = " None of the sampled code has them." if dumped and not any(e.sframe for e in dumped) else ""
    yield Paragraph(
        "SFrame is a simpler table that is meant for the kernel to read, and would cost no instructions. No "
        "kernel up to Linux 7.2 reads it for user programs. It needs a rebuild too, and its tables come on "
        f"top of the DWARF ones.{unseen}{sizes if code and tables else ''}"
    )


def _methods(dumped: Sequence[Recording], with_flag: Cell) -> Table:
    samples = _sum(dumped, "samples")
    stacks = [stack for each in dumped for stack in each.flames.stacks]
    frames = sum(stack.samples * len(stack.reference) for stack in stacks)
    depth = frames / (sum(stack.samples for stack in stacks) or 1)
    chain = (
        Figure(f"{depth * _BYTES_PER_FRAME:,.0f} on average", depth * _BYTES_PER_FRAME) if depth else BLANK
    )
    largest = max(each.dump_size for each in dumped)
    rows: list[Sequence[Cell]] = [
        (
            "The kernel's walk, without the option",
            share(sum(e.outcomes.sound for e in dumped), samples),
            BLANK,
        )
    ]
    rows += [("The kernel's walk, with the option", with_flag, chain)] if with_flag != BLANK else []
    if largest > _DEFAULT_DUMP:
        whole = share(_sum(dumped, "whole_in_default_dump"), samples)
        rows.append((Prose("DWARF, with perf's default copy"), whole, _DEFAULT_DUMP))
    rows.append((f"DWARF, with a copy of {size(largest)}", share(_sum(dumped, "whole"), samples), largest))
    if read := [each.sframe for each in dumped if each.sframe]:
        rows.append(("SFrame, if the kernel read it", share(sum(e.whole for e in read), samples), chain))
    return Table(("Method", "Whole stacks", "Bytes of stack in a sample"), rows, lambda row: row)


def _origin_of_stacks(group: Sequence[Recording]) -> str:
    first = group[0]
    kernel = f"Linux {first.kernel_release}" if first.kernel_release else "the kernel"
    place = " in an emulated guest" if first.emulated else ""
    if first.basis == "none":
        return ""
    if first.basis == "replayed":
        return (
            f"The stacks counted here are not a kernel's own: they are a replay of the kernel's stack walker "
            f"({first.walker}) on samples from {kernel}{place}."
        )
    text = f"The stacks counted here are those that {kernel} itself recorded{place}."
    if first.basis == "inferred":
        return f"{text} {recordings.BASES['inferred']}"
    agreed = [each.agreement for each in group if each.agreement]
    same = sum(each.equal + each.prefix for each in agreed)
    compared, samples = same + sum(each.different for each in agreed), _sum(group, "samples")
    if first.emulated and 0 < compared < samples:
        text = (
            f"{kernel} itself recorded {percent(compared, samples)} of the stacks counted here{place}; "
            "the rest come from a model of it."
        )
    model = "Where the kernel and our model of it both gave a stack, they agreed in"
    return f"{text} {model} {same:,} of {counted(compared, 'sample')}." if agreed else text


def _sum(measured: Sequence[Recording], name: str) -> int:
    return sum(getattr(each, name) for each in measured)


def _is_back_chain(changes: Sequence[FlagChange]) -> bool:
    return {each.arch for each in changes} == {"s390x"}


def _options(changes: Sequence[FlagChange]) -> str:
    """Returns words such as "the compiler option `-mbackchain` on s390x"."""
    arches: dict[str, list[str]] = {}
    for each in changes:
        arches.setdefault(each.flags, []).append(each.arch)
    noun = "options" if len(" ".join(arches).split()) > 1 else "option"
    parts = [f"`{flags}` on {listed(names, 9)}" for flags, names in arches.items()]
    return f"the compiler {noun} {'; '.join(parts)}"
