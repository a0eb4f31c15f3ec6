"""Fuzzes the corpus reader and a replay: python tests/fuzz/fuzz_corpus.py DIR -max_total_time=120

An input is the content of one block, so that it gets past the checksum. Seed it with a decompressed block.
"""

import contextlib
import io
import struct
import sys
import zlib

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.errors import MalformedInput
    from unwind_audit.unwind.blame.totals import walk_samples
    from unwind_audit.unwind.corpus.format import MAGIC, VERSION
    from unwind_audit.unwind.corpus.reader import Corpus
    from unwind_audit.unwind.walks.sites import Locator
    from unwind_audit.zstd import zstd

HEADER = MAGIC + struct.pack("<I", VERSION)


def run(data):
    block = zstd.compress(data, 1)
    file = io.BytesIO(HEADER + struct.pack("<II", len(block), zlib.crc32(HEADER + block)) + block)
    with contextlib.suppress(MalformedInput):
        corpus = Corpus(file)
        for chains in walk_samples(corpus, Locator(corpus.find_module), None):
            chains.judge()


if __name__ == "__main__":
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
