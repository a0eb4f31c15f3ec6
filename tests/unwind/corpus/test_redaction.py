"""A corpus keeps the addresses that walks need, and none of the program's data."""

import io
import re
import struct
from pathlib import Path

import pytest

from support.corpora import corpus_path, recorded_arches
from support.elfwriter import Function, keeping, lacking, program
from support.unwinding import SP, Listed, Process, addresses, at
from unwind_audit.unwind.corpus.format import read_records
from unwind_audit.unwind.corpus.reader import Corpus
from unwind_audit.unwind.corpus.redaction import Redactor
from unwind_audit.unwind.corpus.writer import write_corpus
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.walks.kernel import walkers_of
from unwind_audit.unwind.walks.reference import reference_walk

SECRET = b"TOKEN=hunter2-hunter2-hunter2-xx"
WORDS = struct.unpack("<4Q", SECRET)
START = Function("_start", "ffd0 ffd0", "0710")


def contents(corpus):
    return b"".join(payload for _, payload in read_records(io.BytesIO(corpus)))


def has_text(corpus):
    samples = Corpus(io.BytesIO(corpus.read_bytes())).samples()
    return any(re.search(rb"[a-z/]{7}", sample.stack) for sample in samples)


def redacted(process, sample):
    redactor = Redactor(process.locator)
    redactor.redact(sample)
    assert redactor.changed == 0
    return sample


def test_no_secret_survives_in_a_dump_a_register_the_kernels_chain_or_the_command():
    process = Process(program("x86_64", [START, lacking("x86_64", "main")]))
    sample = process.sample(at(1, 1), [0, at(0, 2), *WORDS], r6=SP + 16, r3=WORDS[2])
    sample.user_chain = [at(1, 1), WORDS[1]]  # The kernel took the buffer for a frame record.
    recording = Listed([sample], RecordingInfo("x86_64", command=("perf", "record", SECRET.decode())))
    write_corpus(recording, process.find_module, out := io.BytesIO())
    held = contents(out.getvalue())
    assert [SECRET[n : n + 4] for n in range(len(SECRET) - 3) if SECRET[n : n + 4] in held] == []
    [packed] = Corpus(io.BytesIO(out.getvalue())).samples()
    assert walkers_of(packed.arch)[0].replay(packed).chain == packed.user_chain


def test_data_in_the_frame_register_stays_distinct_and_off_the_stack():
    heap = 0x5566_7788_99A0
    process = Process(program("x86_64", [START, keeping("x86_64", "main")]))
    sample = redacted(process, process.sample(at(1, 1), [heap + 16, at(0, 2)], r6=heap))
    own, callers = reference_walk(sample, process.locator).frame_pointers
    assert own != callers and {own, callers}.isdisjoint({0, heap, heap + 16})


def test_a_count_that_locates_the_frame_is_kept():
    # CFA = rsp + r9 * 8, as in OpenSSL's Montgomery multiplication.
    process = Process(program("x86_64", [START, Function("multiply", "90 c3", "0f 07 7700 7900 38 1e 22")]))
    sample = redacted(process, process.sample(at(1), [WORDS[0], WORDS[1], at(0, 2)], r9=3, r3=WORDS[2]))
    assert addresses(reference_walk(sample, process.locator)) == [at(1), at(0, 2)]
    assert b"hunt" not in sample.stack + sample.registers


@pytest.mark.parametrize("arch", recorded_arches())
def test_pack_cleans_an_earlier_corpus_and_its_figures_stay(cli, arch):
    earlier = corpus_path(arch, "mixed")
    cli("pack", earlier, "-o", "clean.uac")

    def figures(corpus):
        [recording] = cli("replay", corpus, "--format", "json", "-j1").json["recordings"]
        return [recording[key] for key in ("outcomes", "blame", "plan", "inconclusive")]

    assert figures("clean.uac") == figures(earlier)
    assert (has_text(earlier), has_text(Path("clean.uac"))) == (True, False)
