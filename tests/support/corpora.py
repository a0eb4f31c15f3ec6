"""The labelled workload, recorded on nine architectures with the flags on none, some and all of it."""

from pathlib import Path

CORPORA = Path(__file__).resolve().parents[1] / "accuracy/data/corpora"
# The workload is app -> libmid -> libleaf, and `mixed` leaves the flags off libmid. libc never has them.
VARIANTS = ("none", "mixed", "all")


def corpus_path(arch, variant):
    return CORPORA / f"{arch}-{variant}.uac"


def recorded_arches():
    return sorted({path.stem.rpartition("-")[0] for path in CORPORA.glob("*.uac")})
