"""Results of the bundled corpora, which the JSON of an audit without a recording of its own carries.

They are stored ready-made, because replaying three corpora would take longer than auditing a small
package. scripts/make_demo_data.py writes them, and a test checks them against a fresh replay.
"""

from collections.abc import Sequence
from pathlib import Path

from unwind_audit.auditor.store.saved_results import load_result
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Package

DATA = Path(__file__).parents[1] / "data"


def stored_for(arch: str) -> Path:
    return DATA / "illustrations" / f"{arch}.json.gz"


def illustrations_for(packages: Sequence[Package], recordings: Sequence[Recording]) -> tuple[Recording, ...]:
    """For each audited architecture of which no recording passes through the audited packages."""
    recorded = {module.build_id for recording in recordings for module in recording.modules} - {None}
    found = {(b.arch, b.build_id in recorded) for package in packages for b in package.binaries}
    arches = {arch for arch, _ in found if (arch, True) not in found}
    stored = (path for arch in sorted(arches) if (path := stored_for(arch)).exists())
    return tuple(recording for path in stored for recording in load_result(str(path)).illustrations)
