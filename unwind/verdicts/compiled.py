"""Reads from the code alone whether a compiler left the chain out, and whether one kept it unasked.

A source file's functions lie together, so one that escaped the flag is a run of functions between two that
keep the chain. Assembly makes such runs too. A run is evidence of an escaped file only if its frames are
built as compilers build them, or if several of its functions call compiled code, which assembly seldom does.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.verdicts.function import FrameStyle, Function, Origin, Verdict
from unwind_audit.unwind.verdicts.isa import KEEPS, Isa
from unwind_audit.unwind.verdicts.origins import CallTargets
from unwind_audit.unwind.verdicts.tracker import ALL_CALLS, ALL_CODE, Track

_CALLERS_OF_COMPILED_CODE: Final = 3  # So many in one run are evidence, whatever their frames look like.
_PROLOGUE: Final = 64  # Bytes.
_SAMPLED: Final = 48  # Of the functions that keep the chain, to see whether they were asked to.


def mark_escaped(
    isa: Isa, targets: CallTargets, functions: list[Function], by_style: bool, framed_leaves: int
) -> None:
    """Sets `shows_compiler` in each run that is evidence of an escaped file.

    `by_style` is false where the language's own runtime has frames that only look compiled. `framed_leaves`
    counts the leaves that keep the chain.
    """
    runs = _runs_at_fault(functions)
    # -momit-leaf-frame-pointer scatters such leaves all over, and leaves a frame only to a few that realign.
    scattered = len([run for run in runs if all(f.takes_register and f.is_counted for f in run)])
    leaves_keep = isa.sp == isa.fp or framed_leaves >= max(1, scattered * scattered)
    for run in runs:
        _mark_run(isa, targets, run, by_style, leaves_keep)


def _runs_at_fault(functions: list[Function]) -> list[list[Function]]:
    runs: list[list[Function]] = []
    is_open = False
    for function in functions:
        if function.verdict is Verdict.KEEPS and function.is_counted:
            is_open = False
        elif function.at_fault and function.origin is not Origin.TOOLCHAIN and function.parent is None:
            if not is_open:
                runs.append([])
                is_open = True
            runs[len(runs) - 1].append(function)
    return runs


def _mark_run(isa: Isa, targets: CallTargets, run: list[Function], by_style: bool, leaves_keep: bool) -> None:
    counted = [function for function in run if function.is_counted]
    witnesses = [f for f in counted if not f.may_be_prebuilt and (leaves_keep or f.lacks)]
    styled = [f for f in witnesses if by_style and f.frame_style is FrameStyle.COMPILER]
    has_assembly = any(function.origin is Origin.ASSEMBLY for function in run)
    if not has_assembly and any(_is_evidence_alone(isa, targets, function) for function in styled):
        shown = [function for function in counted if function.in_table]
    else:
        callers = [f for f in witnesses if f.lacks and f.origin is Origin.COMPILED]
        shown = [f for f in callers if targets.calls_compiled(f) and _returns(isa, f)]
        if len(shown) < _CALLERS_OF_COMPILED_CODE:
            shown = [function for function in shown if function in styled]
    for function in shown:
        function.shows_compiler = True
        function.origin, function.origin_reason = Origin.COMPILED, ""


def _is_evidence_alone(isa: Isa, targets: CallTargets, function: Function) -> bool:
    """Says whether a compiler's frame is proof here. Assembly can have one of the plainest kind too."""
    is_plain = function.verdict is Verdict.SKIPS
    return (not is_plain or targets.calls_compiled(function)) and _returns(isa, function)


def _returns(isa: Isa, function: Function) -> bool:
    """Says whether it returns or makes a tail call. The C++ runtime's ways to throw do neither."""
    track = Track(isa, function.start, function.end, ALL_CALLS)
    track.run(function.start, isa.entry(function.thumb))
    return track.has_return or track.has_tail_call or track.dispatch is not None


def frames_are_forced(isa: Isa, functions: list[Function]) -> bool:
    """Says whether the functions that keep the chain would do so without the flag too.

    `alloca`, a realigned stack and -O0 each force a frame pointer. -O0 shows only in a function that has
    arguments, so it is enough that most functions show it.
    """
    if isa.sp == isa.fp:  # Nothing but the flag makes a back chain.
        return False
    keeping = [f for f in functions if f.verdict is Verdict.KEEPS and f.is_counted]
    unoptimised = unexplained = 0
    for function in keeping[:: 1 + len(keeping) // _SAMPLED]:
        track = Track(isa, function.start, function.end, ALL_CODE)
        track.run(function.start, isa.entry(function.thumb))
        at = function.start - isa.image.base
        if isa.is_unoptimised(isa.image.code, at, at + function.size):
            unoptimised += 1
        elif track.call_state == KEEPS and not track.has_variable_frame:
            unexplained += 1
    return 2 * unexplained <= unoptimised


def is_unoptimised(isa: Isa, functions: list[Function]) -> bool:
    """Says whether most of the callers at fault were compiled with -O0, judging by a few of them."""
    if isa.sp != isa.fp:  # Elsewhere such code keeps the chain.
        return False
    sample = [f for f in functions[:: 1 + len(functions) // _SAMPLED] if f.lacks and f.is_counted]
    prologues = [isa.image.read(function.start, min(function.size, _PROLOGUE)) for function in sample]
    return 2 * sum([isa.is_unoptimised(code, 0, len(code)) for code in prologues]) > len(sample)
