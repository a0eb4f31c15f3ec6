"""The main job on bundled data, made from our own programs by scripts/make_demo_data.py."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.illustrations import DATA
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.commands.replay import replay
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result

TREE = DATA / "tree"
CORPORA = DATA / "corpora"
# The workload is app -> libmid -> libleaf. libc is Debian's, and has the flags in no variant.
LABELS = {"none": "flags on none", "mixed": "on all but libmid", "all": "flags on all"}


def corpus_path(arch: str, variant: str) -> Path:
    return CORPORA / f"{arch}-{variant}.uac"


def bundled_arches() -> list[str]:
    return sorted({path.stem.rpartition("-")[0] for path in CORPORA.glob("*.uac")})


def replay_corpora(arch: str) -> Iterator[Recording]:
    for variant, label in LABELS.items():
        path = corpus_path(arch, variant)
        for recording in replay(str(path), (), Options()).recordings:
            yield replace(recording, path=path.name, label=label)


def demo() -> Result:
    """Audits the bundled tree with its recording, and replays every bundled corpus beside it."""
    result = pipeline.audit([str(TREE)], Options(use_cache=False, jobs=1))
    return replace(
        result,
        run=replace(result.run, command="unwind-audit demo", inputs=(_short(str(TREE)),)),
        packages=tuple(replace(package, input=_short(package.input)) for package in result.packages),
        recordings=tuple(replace(recording, path=_short(recording.path)) for recording in result.recordings),
        illustrations=tuple(recording for arch in bundled_arches() for recording in replay_corpora(arch)),
    )


def _short(path: str) -> str:
    """Without the place where unwind-audit happens to be installed."""
    return path.replace(str(TREE), "demo", 1)
