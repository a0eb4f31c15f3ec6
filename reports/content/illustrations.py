"""What `demo` says about the bundled recordings of a test workload."""

from collections.abc import Sequence

from unwind_audit.reports.content.figures import percent
from unwind_audit.reports.content.wording import is_judged, sound_share
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result
from unwind_audit.text import listed

LEAD = "Bundled recordings of a test workload. They are not a measurement of these packages."
REMARKS = "Why not 100% with the most flags"

_LABELS = 6
_NOTABLE_SHARE = 0.05


def shown(result: Result) -> Sequence[Recording]:
    """Every audit's JSON has them, but they say nothing of anybody's packages."""
    return result.illustrations if result.run.command == "unwind-audit demo" else ()


def share(recording: Recording) -> str:
    if is_judged(recording):
        return f"{sound_share(recording)} of {recording.samples:,}"
    return "unknown" if recording.walker else "no walker"


def remark(row: Sequence[Recording | None]) -> str:
    """Why one architecture's figures are what they are. The last recording has the most flags."""
    recordings = [each for each in row if each]
    if not recordings:
        return ""
    last = recordings[-1]
    if not is_judged(last):
        return listed([cause.title for cause in last.inconclusive[:1]])
    if len(recordings) > 1 and not any(each.blame for each in recordings):
        shares = [percent(each.outcomes.inconclusive, each.samples) for each in recordings]
        why = listed([cause.title for cause in last.inconclusive[:2]])
        text = f"flags make no difference; {listed(shares)} of the samples are inconclusive"
        return f"{text}, mostly from {why}" if why else text
    unjudged = {cause.cause for cause in last.inconclusive}
    unsound = last.ceiling.unsound if last.ceiling else ()
    causes = [(cause.samples, cause.title) for cause in unsound if cause.cause not in unjudged]
    causes += [(each.samples, f"{each.name} lacks the flag") for each in last.blame]
    causes.append((last.outcomes.inconclusive, "inconclusive"))
    return "; ".join(
        f"{title} ({percent(count, last.samples)})"
        for count, title in sorted(causes, reverse=True)[:3]
        if count >= _NOTABLE_SHARE * last.samples
    )


def grid(
    illustrations: Sequence[Recording],
) -> tuple[list[str], dict[str, list[Recording | None]]]:
    """The labels, and for each architecture its recording under each of them."""
    found = {(each.arch, each.label): each for each in illustrations}
    labels = list(dict.fromkeys(each.label for each in illustrations))[:_LABELS]
    return labels, {each.arch: [found.get((each.arch, label)) for label in labels] for each in illustrations}
