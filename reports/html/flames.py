"""Which recordings sections/flames.html draws, and in how much detail."""

from collections.abc import Sequence

from unwind_audit.reports.charts.flames import MAX_BOXES
from unwind_audit.reports.content import wording
from unwind_audit.reports.html import budget
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result


class FlameChoice:
    def __init__(self, result: Result) -> None:
        self.recordings = [each for each in result.recordings if each.flames.stacks]
        self.examples = _most_telling(result.illustrations)
        self.boxes = min(max(2 * MAX_BOXES // (len(self.recordings) or 1), budget.FEWEST_BOXES), MAX_BOXES)


def _most_telling(illustrations: Sequence[Recording]) -> list[Recording]:
    """For each architecture, the recording that best mixes sound stacks with spoiled ones."""
    chosen: dict[str, Recording] = {}
    for each in sorted(
        illustrations, key=lambda each: min(each.outcomes.sound, each.outcomes.gaps + each.outcomes.broken)
    ):
        if each.flames.stacks and wording.is_judged(each):
            chosen[each.arch] = each
    return [chosen[arch] for arch in sorted(chosen)]
