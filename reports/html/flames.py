"""Which recordings and projections sections/flames.html draws, and in how much detail."""

from collections.abc import Sequence

from unwind_audit.reports.charts.flames import MAX_BOXES
from unwind_audit.reports.content import illustrations, projections, wording
from unwind_audit.reports.html import budget
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result


class FlameChoice:
    def __init__(self, result: Result) -> None:
        self.recordings = [each for each in projections.own_recordings(result) if each.flames.stacks]
        outlooks = projections.outlooks(result)
        # Only this projection is unfolded, and only where nothing was measured.
        self.first = outlooks[0].most_telling if outlooks and not self.recordings else None
        drawable = (each for outlook in outlooks for each in outlook.projections if each.flames.stacks)
        self.projections = sorted(drawable, key=lambda each: each is not self.first)
        self.examples = _most_telling(illustrations.shown(result))
        self.boxes = _boxes_each(len(self.recordings))
        self.projected_boxes = _boxes_each(len(self.projections))


def _boxes_each(pairs: int) -> int:
    return min(max(2 * MAX_BOXES // (pairs or 1), budget.FEWEST_BOXES), MAX_BOXES)


def _most_telling(bundled: Sequence[Recording]) -> list[Recording]:
    """For each architecture, the recording that best mixes sound stacks with spoiled ones."""
    chosen: dict[str, Recording] = {}
    for each in sorted(
        bundled, key=lambda each: min(each.outcomes.sound, each.outcomes.gaps + each.outcomes.broken)
    ):
        if each.flames.stacks and wording.is_judged(each):
            chosen[each.arch] = each
    return [chosen[arch] for arch in sorted(chosen)]
