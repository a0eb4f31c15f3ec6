"""Which recordings and projections sections/flames.html draws, and in how much detail."""

from unwind_audit.reports.charts.flames import MAX_BOXES
from unwind_audit.reports.content import projections
from unwind_audit.reports.html import budget
from unwind_audit.reports.model.result import Result


class FlameChoice:
    def __init__(self, result: Result) -> None:
        self.recordings = [each for each in projections.own_recordings(result) if each.flames.stacks]
        outlooks = projections.outlooks(result)
        # Only this projection is unfolded, and only where nothing was measured.
        self.first = outlooks[0].most_telling if outlooks and not self.recordings else None
        drawable = (each for outlook in outlooks for each in outlook.projections if each.flames.stacks)
        self.projections = sorted(drawable, key=lambda each: each is not self.first)
        self.boxes = _boxes_each(len(self.recordings))
        self.projected_boxes = _boxes_each(len(self.projections))


def _boxes_each(pairs: int) -> int:
    return min(max(2 * MAX_BOXES // (pairs or 1), budget.FEWEST_BOXES), MAX_BOXES)
