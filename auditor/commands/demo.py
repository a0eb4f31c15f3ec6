"""Runs the main job on a bundled tree and recording, which are made from our own programs."""

from dataclasses import replace
from pathlib import Path

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.reports.model.result import Result

TREE = Path(__file__).parents[1] / "data/tree"


def demo() -> Result:
    """Audits the bundled tree with its recording."""
    result = pipeline.audit([str(TREE)], Options(use_cache=False, jobs=1))
    return replace(
        result,
        run=replace(result.run, command="unwind-audit demo", inputs=(_short(str(TREE)),)),
        packages=tuple(replace(package, input=_short(package.input)) for package in result.packages),
        recordings=tuple(replace(recording, path=_short(recording.path)) for recording in result.recordings),
    )


def _short(path: str) -> str:
    """Returns the path without the place where unwind-audit happens to be installed."""
    return path.replace(str(TREE), "demo", 1)
