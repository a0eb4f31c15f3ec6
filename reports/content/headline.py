"""Writes the first lines of every format: the verdict, and what a reader must know before trusting it."""

from collections.abc import Iterator
from typing import Literal

from unwind_audit.frozen import frozen
from unwind_audit.reports.content import overview, projections, recordings
from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.content.survey import Survey, breaks_often
from unwind_audit.text import counted, listed

MAX_RECORDINGS = 20
_NAMED = 3


@frozen
class Headline:
    state: Literal["passed", "failed", "incomplete"]
    sentence: str


def verdict(survey: Survey) -> Headline:
    result, failing = survey.result, survey.failing.total()
    owners = survey.owners([source for source in survey.sources if source.standing == "fails"])
    noun = "new or worse finding" if result.gate.baseline else "finding"
    failures = f"{counted(failing, noun)} in {owners} {'fails' if failing == 1 else 'fail'} the policy."
    if not result.complete:
        rest = failures if failing else "Nothing in the rest fails the policy."
        sentence = f"{_incomplete_sentence(survey)} {rest if result.checks or failing else ''}"
        return Headline("incomplete", sentence.strip())
    if not result.passed:
        return Headline("failed", failures if failing else "The policy is not met.")
    return Headline("passed", _pass_sentence(survey))


def cautions(survey: Survey) -> list[str]:
    found = (
        recordings.false_frames(survey.result.recordings),
        _unjudged(survey) if _is_judged(survey) or not survey.result.passed else "",
        *_not_required(survey),
        _many_breaks(survey),
    )
    return list(filter(None, found))


def figures(survey: Survey) -> Iterator[tuple[str, str]]:
    """Yields the main figures about stacks, each as its kind and a sentence."""
    result = survey.result
    for recording in result.recordings[:MAX_RECORDINGS]:
        sentences = (
            f"In {recordings.title(recording)}, {recordings.soundness(recording)}.",
            recordings.emulation(recording),
            overview.unrelated(result, recording),
        )
        yield recordings.kind(recording), " ".join(filter(None, sentences))
        if recording.plan:
            yield "estimated", recordings.promise(recording)
    for outlook in (each.foremost for each in projections.outlooks(result)):
        yield "projected", f"{projections.today(outlook)} {projections.origin(outlook.projections)}".strip()
        if outlook.main_stages:
            yield "estimated", projections.promise(outlook)


def _incomplete_sentence(survey: Survey) -> str:
    result = survey.result
    if not result.problems:
        return "Not everything was audited."
    if not (result.packages or result.recordings):
        return "Nothing was audited."
    return f"Not everything was audited: {counted(len(result.problems), 'problem')}."


def _pass_sentence(survey: Survey) -> str:
    result = survey.result
    if survey.binaries and not _is_judged(survey):
        return f"Nothing was judged. {_unjudged(survey) or 'No binary has a chain that a kernel would walk.'}"
    if result.findings:
        return f"No {'new ' if result.gate.baseline else ''}finding fails the policy."
    if not (survey.binaries or result.checks):
        return "There was no binary to check."
    return "No findings in what could be judged." if survey.unjudged else "No findings."


def _is_judged(survey: Survey) -> bool:
    return any(counts[chain] for counts in survey.chains.values() for chain in ("on", "partial", "off"))


def _unjudged(survey: Survey) -> str:
    if not survey.unjudged:
        return ""
    count, reason = survey.unjudged.total(), survey.unjudged.most_common(1)[0][0]
    binaries = counted(survey.binaries, "binary", "binaries")
    why = f"{', most often because' if len(survey.unjudged) > 1 else ':'} {reason}" if reason else ""
    return f"The chain of {count:,} of {binaries} could not be judged{why}."


def _not_required(survey: Survey) -> Iterator[str]:
    for check in survey.result.checks:
        counts = survey.chains.get(check.arch)
        lacking = counts["off"] + counts["partial"] if counts else 0
        if lacking and check.rule in CHAIN_RULES and check.severity == "off":
            binaries = counted(lacking, "binary breaks", "binaries break")
            yield f"The policy does not ask for the chain on {check.arch}, where {binaries} it."


def _many_breaks(survey: Survey) -> str:
    counts: dict[str, int] = {}
    for finding in filter(breaks_often, survey.notes.in_passing_binaries()):
        name = f"{finding.path} ({finding.arch})" if len(survey.arches) > 1 else finding.path
        counts[name] = counts.get(name, 0) + finding.function_count
    if not counts:
        return ""
    worst = [f"{counts[name]:,} in {name}" for name in sorted(counts, key=lambda name: -counts[name])]
    binaries = counted(len(counts), "binary passes", "binaries pass")
    return f"{binaries} with many functions that break the chain (`chain-gap`): {listed(worst, _NAMED)}."
