"""Unpacks the labelled set."""

import shutil
import tarfile
from pathlib import Path

from unwind_audit.auditor.commands import demo
from unwind_audit.unwind.architecture import named

ARCHIVES = Path(__file__).resolve().parents[1] / "data"


def unpack(folder):
    for path in ARCHIVES.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Since Python 3.11.4.
            archive.extractall(folder)
    for recordings in (folder / "recordings").iterdir():
        for variant in demo.LABELS:
            bundled = demo.corpus_path(named(recordings.name).name, variant)
            shutil.copyfile(bundled, recordings / variant / "corpus.uac")
    for tree in (folder / "profiled").iterdir():
        arch, variant = tree.name.split("-")
        shutil.copy(folder / "recordings" / arch / variant / "perf.data", tree)
    return folder
