"""Unpacks the labelled set."""

import shutil
import tarfile
from pathlib import Path

from unwind_audit.unwind.architecture import named

ARCHIVES = Path(__file__).resolve().parents[1] / "data"


def unpack(folder):
    for path in ARCHIVES.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Since Python 3.11.4.
            archive.extractall(folder)
    for recordings in (folder / "recordings").iterdir():
        for variant in ("none", "mixed", "all"):
            corpus = ARCHIVES / f"corpora/{named(recordings.name).name}-{variant}.uac"
            shutil.copyfile(corpus, recordings / variant / "corpus.uac")
    for tree in (folder / "profiled").iterdir():
        arch, variant = tree.name.split("-")
        shutil.copy(folder / "recordings" / arch / variant / "perf.data", tree)
    return folder
