"""Gives the rules and causes as text, for `explain` and the rule reference."""

from inspect import cleandoc

from unwind_audit.frozen import frozen
from unwind_audit.rules.causes.catalogue import CAUSES, OTHER_TOOLCHAIN, Cause
from unwind_audit.rules.causes.remedies import OWN_SWITCHES
from unwind_audit.rules.evaluate import UNKNOWN_CAUSE
from unwind_audit.rules.registry import all_rules
from unwind_audit.unwind.blame.outcome import TITLES, Obstacle

# The causes by which other rules tell their findings apart: what each means, and its rules.
RULE_CAUSES = {
    "not-split": ("the build did not move the DWARF into a debug file", "debuginfo-missing unstripped"),
    "not-shipped": ("the binary names a debug file that is not among the packages", "debuginfo-missing"),
    "not-executable": ("rpm split off no debug file, because no execute bit is set", "debuginfo-missing"),
    "shared": ("different binaries have the same build-id", "build-id"),
    "dangling": ("a build-id link leads to the wrong file, or to none", "build-id-link"),
    "misplaced": ("the dwz file is not where the debug file says", "dwz-missing"),
    "name": ("the debuglink does not have the name of the debug file", "debuglink"),
    "crc": ("the debuglink's checksum is not that of the debug file", "debuglink"),
    "absent": (
        "something that the rule needs is not there",
        "minidebuginfo build-id-link debuglink dwo-missing dwz-missing",
    ),
    "damaged": ("the binary's MiniDebugInfo cannot be used", "minidebuginfo"),
    "unusable": ("no unwinder can use the .sframe section", "sframe"),
    "incomplete": ("the .sframe section covers only part of the code", "sframe"),
    "perf-events": ("the kernel was built without perf events", "kernel-config"),
    "user-walker": ("the kernel cannot follow user stacks, or follows them wrongly", "kernel-config"),
    "kernel-stacks": ("the kernel cannot unwind its own stack", "kernel-config"),
    "stack-dumps": ("the kernel cannot copy user stacks into samples", "kernel-config"),
}
# The causes that belong to no one rule: what each means, its explanation and its fix.
_GENERAL_CAUSES = {
    UNKNOWN_CAUSE: (
        "a rule could not judge the binary",
        "The policy sets `unknown-fails`, so a binary that a rule can neither pass nor fail is a finding.",
        "Run `unwind-audit inspect` on the file to see what could not be judged, or waive the finding.",
    ),
    "distribution-default": (
        "the distribution does not ask for the flag",
        "Most source packages of one architecture were never given the flag. Reports then show this one "
        "cause in place of `opted-out` or `flag-missing` for each package.",
        "Add the flag to the distribution's default flags, and rebuild. No package has to change.",
    ),
}
_USE_DUMPS = "Record stack dumps, with `unwind-audit record` or `perf record --call-graph dwarf`."
_USE_THE_CHAIN = "Record the kernel's chain, with `perf record --call-graph fp`. It needs no dump."
# Why a sample is not exact although no flag is missing, and what helps.
_OBSTACLES = {
    Obstacle.LEAF: ("The sample fell in code that had not made a frame, so its caller is lost.", _USE_DUMPS),
    Obstacle.SIGNAL: ("The kernel loses frames where a signal handler interrupted the program.", _USE_DUMPS),
    Obstacle.GENERATED: (
        "The stack passes through code that a runtime generated, which has no unwind tables.",
        "Turn on the runtime's option for frame pointers. `unwind-audit doctor RECORDING` names it.",
    ),
    Obstacle.VDSO: ("The vDSO is the kernel's code, and some kernels build it without frames.", _USE_DUMPS),
    Obstacle.WALKER: ("This kernel follows even correct frames wrongly.", "Use a newer kernel."),
    Obstacle.DEPTH_LIMIT: (
        "The stack has more frames than the kernel records.",
        "Raise the sysctl `kernel.perf_event_max_stack`.",
    ),
    Obstacle.UNEXPLAINED: ("The kernel's chain ends in code that keeps its frames.", _USE_DUMPS),
    Obstacle.UNSEEN: (
        "The chain breaks, and without a stack dump the frames past it are unknown.",
        _USE_DUMPS,
    ),
    Obstacle.START_UP: (
        "The sample was taken while a process or thread started, before it had a whole stack.",
        "Record for longer, so that these samples matter less.",
    ),
    Obstacle.SHORT_DUMP: (
        "The stack is deeper than the part that was copied into the sample.",
        "Record larger dumps, with `unwind-audit record --dump-size`.",
    ),
    Obstacle.RED_ZONE: ("A function keeps saved registers below the stack pointer.", _USE_THE_CHAIN),
    Obstacle.OTHER_STACK: ("A coroutine or signal handler runs on a stack of its own.", _USE_THE_CHAIN),
    Obstacle.UNCOPIED: ("The dump ends at a page that was not in memory.", _USE_THE_CHAIN),
    Obstacle.NO_CHAIN: ("The recording was made without call graphs.", _USE_DUMPS),
    Obstacle.NO_REGISTER: ("Unwinding needs a register that the sample does not hold.", _USE_DUMPS),
    Obstacle.NO_MODULE: (
        "The stack leads into a binary of which no copy was found.",
        "Give the recorded machine's packages as inputs, or use `--sysroot` or `--debuginfod`.",
    ),
    Obstacle.NO_TABLE: (
        "Unwinding the stack dump ends in a function that no unwind table describes.",
        "See the rules `eh-frame` and `cfi-gap`.",
    ),
    Obstacle.WRONG_TABLE: ("An unwind table disagrees with the code.", "See the rule `cfi-wrong`."),
    Obstacle.NO_WALKER: ("This kernel cannot follow user stacks on this architecture.", _USE_DUMPS),
    Obstacle.UNKNOWN_ARCHITECTURE: (
        "unwind-audit cannot unwind stacks of this architecture.",
        "Check the call graphs with perf itself.",
    ),
}


@frozen
class Topic:
    id: str
    title: str
    paragraphs: tuple[str, ...]  # Each on one line, with `code` in backquotes.
    severity: str = ""  # A rule's, where the policy sets none.


def rule_topics() -> list[Topic]:
    texts = [(rule.id, rule.title, rule.explanation, rule.severity) for rule in all_rules().values()]
    return [Topic(id, title, _paragraphs(text), severity) for id, title, text, severity in sorted(texts)]


def cause_topics() -> list[Topic]:
    """Returns the causes of a broken chain."""
    return [
        Topic(cause.id, cause.title, (*_paragraphs(cause.explanation), *_fixes(cause)))
        for cause in CAUSES.values()
    ]


def other_cause_topics() -> list[Topic]:
    """Returns the causes that other findings name. Most are explained by their rules."""
    topics = [Topic(id, title, (text, f"Fix: {fix}")) for id, (title, text, fix) in _GENERAL_CAUSES.items()]
    for id, (title, rule_ids) in RULE_CAUSES.items():
        paragraphs: list[str] = []
        for rule in map(all_rules().__getitem__, rule_ids.split()):
            paragraphs += [f"This is a cause of the rule `{rule.id}`.", *_paragraphs(rule.explanation)]
        topics.append(Topic(id, title, tuple(paragraphs)))
    return topics


def sample_topics() -> list[Topic]:
    """Returns the reasons, other than a missing flag, for a recorded stack not to be whole."""
    topics = []
    for obstacle in Obstacle:
        text, fix = _OBSTACLES.get(obstacle, ("", "`unwind-audit doctor RECORDING` says what to do."))
        if obstacle not in CAUSES:
            topics.append(Topic(obstacle, TITLES[obstacle], tuple(filter(None, (text, f"Fix: {fix}")))))
    return topics


def _paragraphs(text: str) -> tuple[str, ...]:
    return tuple(" ".join(paragraph.split()) for paragraph in cleandoc(text).split("\n\n"))


def _fixes(cause: Cause) -> list[str]:
    words = {"flags": "FLAGS", "opposite": "-fomit-frame-pointer", "code": "that code"}
    fixes = [f"Fix: {cause.fix.format(**words)}"]
    if cause.cancelled_fix:
        fixes.append(f"On aarch64, or if an option cancels the flag: {cause.cancelled_fix.format(**words)}")
    if cause is OTHER_TOOLCHAIN:
        fixes += [f"For {toolchain}: {fix.format(**words)}" for toolchain, fix in OWN_SWITCHES.items()]
    return fixes
