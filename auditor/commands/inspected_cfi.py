"""What `inspect --verify-cfi` adds to a file and to its functions."""

from unwind_audit.reports.model.inspection import CfiCounts, CfiMismatch
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verify.mismatch import Mismatch
from unwind_audit.unwind.verify.verifier import Verification, verifier_of


class InspectedCfi:
    def __init__(self, elf: Elf) -> None:
        self._verifier = verifier_of(elf)
        found = self._verifier.verify_all() if self._verifier else Verification()
        self._starts = {fde.start for fde in found.wrong + found.brief}
        self.counts = CfiCounts(
            self._verifier is not None, found.fdes, found.followed, len(found.wrong), len(found.brief)
        )

    def mismatches(self, function_start: int) -> tuple[CfiMismatch, ...]:
        if self._verifier is None or function_start not in self._starts:
            return ()
        return tuple(map(_shown, self._verifier.mismatches(function_start)))


def _shown(mismatch: Mismatch) -> CfiMismatch:
    return CfiMismatch(
        vaddr=mismatch.vaddr,
        subject=mismatch.subject,
        reach=mismatch.reach,
        instructions=mismatch.instructions,
        row=mismatch.row,
        summary=mismatch.summary,
    )
