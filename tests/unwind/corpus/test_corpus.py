import io
import json
import os
import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.elfwriter import Function, keeping, lacking, program
from support.needs import ROOT
from support.unwinding import SP, Listed, Process, at, mutations, stored_recording
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.errors import LimitExceeded, MalformedInput, OutputError, UnreadableInput
from unwind_audit.unwind.blame.totals import walk_samples
from unwind_audit.unwind.corpus.format import MAGIC, MAX_BLOCK_SIZE, RecordKind, RecordWriter, read_records
from unwind_audit.unwind.corpus.reader import Corpus
from unwind_audit.unwind.corpus.writer import write_corpus
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import Mapping
from unwind_audit.unwind.walks.kernel import variant_names
from unwind_audit.unwind.walks.sites import Locator
from unwind_audit.zstd import zstd

UNSAMPLED = Function("unsampled", "48b8 0123456789abcdef c3")
SAMPLE_FIELDS = (
    "pid tid time comm arch ip in_kernel register_mask dump_size kernel_chain max_user_entries deferred"
)


def small_recording():
    """`lacking` hides its caller in the first sample. tests/released/corpus-v1.uac was packed from this."""
    root = Function("_start", "ffd0 ffd0", "0710")
    functions = [root, keeping("x86_64", "main"), keeping("x86_64", "parse"), lacking("x86_64", "hash")]
    process = Process(program("x86_64", [*functions, UNSAMPLED]))
    frames = [SP + 32, at(1, 6), 0, at(0, 2)]
    samples = [
        process.sample(at(3, 1), [0, at(2, 6), *frames], r6=SP + 16),
        process.sample(at(2, 4), [0, 0, *frames], r6=SP + 16),
    ]
    samples[0].comm, samples[0].user_chain = "caf\udce9", [at(3, 1), at(1, 6), at(0, 2)]
    samples[1].in_kernel, samples[1].kernel_chain, samples[1].time = True, [2**64 - 4096], 2**63
    return Listed(samples, RecordingInfo("x86_64", "6.12.0", command=("perf", "record"))), process.find_module


def packed(recording, find_module):
    out = io.BytesIO()
    write_corpus(recording, find_module, out)
    return out.getvalue()


def replayed(recording, find_module, variant=None):
    """All that a replay learns."""

    def described(site):
        function = site.function and (site.function.start, site.function.verdict, site.function.origin)
        flags = (site.is_pc, site.is_stub, site.is_signal_trampoline, site.is_startup, site.from_code)
        return site.mapping and site.address, site.vaddr, site.name, function, flags

    locator, seen = Locator(find_module), []
    for chains in walk_samples(recording, locator, variant):
        walk, judged = chains.reference, chains.judge()
        sites = [*(walk.sites if walk else ()), *chains.sites(chains.kernel_chain()), *judged.blockers]
        fields = [getattr(chains.sample, name) for name in SAMPLE_FIELDS.split()]
        seen.append((judged.outcome, walk and walk.stop, fields, [*map(described, sites)]))
    return seen, {
        file: m and (m.identity, m.arch, m.entry, m.chain, m.tables) for file, m in locator.modules.items()
    }


def from_corpus(data, variant=None):
    corpus = Corpus(io.BytesIO(data))
    return replayed(corpus, corpus.find_module, variant)


def rewritten(records):
    out = io.BytesIO()
    writer = RecordWriter(out)
    for kind, payload in [*records, (RecordKind.END, b"")]:
        writer.add(kind, payload)
    return out.getvalue()


SMALL = packed(*small_recording())
RECORDS = list(read_records(io.BytesIO(SMALL)))


def test_corpus_replays_as_its_recording_does():
    assert from_corpus(SMALL) == replayed(*small_recording())
    assert Corpus(io.BytesIO(SMALL)).info == RecordingInfo("x86_64", "6.12.0")


@pytest.mark.parametrize("name", ["armhf/mixed", "s390x/all", "ppc64le/mixed-fp", "x86_64/fork-exec"])
def test_stored_recording_replays_alike_from_its_corpus(data, name):
    path, find_module, _ = stored_recording(data, name)
    modules = {}

    def find_once(mapping):
        return modules.get(mapping.path) or modules.setdefault(mapping.path, find_module(mapping))

    with open_recording(path) as recording:
        corpus = packed(recording, find_once)
        assert len(corpus) < 150_000
        for variant in variant_names() if name.startswith("s390x") else [None]:
            assert from_corpus(corpus, variant) == replayed(recording, find_once, variant)


def test_first_format_still_opens():
    seen, _ = from_corpus((ROOT / "tests/released/corpus-v1.uac").read_bytes())
    assert [outcome for outcome, *_ in seen] == ["gaps", "exact"]
    assert [site[2] for site in seen[0][3][:4]] == ["hash", "parse", "main", "_start"]


def test_corpus_holds_no_code_and_nothing_of_unsampled_functions():
    content = b"".join(payload for _, payload in RECORDS)
    code = bytes.fromhex(keeping("x86_64").code)
    assert b"parse" in content
    assert not any(text in content for text in (b"unsampled", code, code.hex().encode()))


def test_changes_of_mappings_reach_the_right_samples():
    recording, find_module = small_recording()
    first, second = recording.listed
    second.space = first.space.remapped(at(1), at(2), Mapping(at(1), at(2), 0, "//anon", None))
    recording.listed.append(first)

    def mappings(samples):
        return [[(m.start, m.end, m.offset, m.path) for m in sample.space.mappings] for sample in samples]

    corpus = Corpus(io.BytesIO(packed(recording, find_module)))
    assert mappings(corpus.samples()) == mappings(recording.listed) == mappings(corpus.samples())


def test_corpus_is_read_from_a_pipe_but_only_once():
    reading, writing = os.pipe()
    os.write(writing, SMALL)
    os.close(writing)
    with open(reading, "rb") as pipe:
        corpus = Corpus(pipe)
        assert len(list(corpus.samples())) == 2
        with pytest.raises(UnreadableInput, match="only once"):
            list(corpus.samples())


def test_every_cut_and_flipped_bit_is_noticed():
    flipped = (SMALL[:n] + bytes([SMALL[n] ^ 1 << n % 8]) + SMALL[n + 1 :] for n in range(len(SMALL)))
    for data in (*flipped, *(SMALL[:n] for n in range(len(SMALL))), SMALL + b"\0"):
        with pytest.raises(MalformedInput):
            list(Corpus(io.BytesIO(data)).samples())


def test_later_version_asks_for_an_upgrade():
    with pytest.raises(MalformedInput, match="version 2") as raised:
        Corpus(io.BytesIO(MAGIC + struct.pack("<I", 2)))
    assert "upgrade" in raised.value.hint


def test_unknown_records_and_keys_are_skipped():
    info = json.dumps(json.loads(RECORDS[0][1]) | {"new": 1}).encode()
    assert from_corpus(rewritten([(RecordKind.INFO, info), (200, b"?"), *RECORDS[1:]])) == from_corpus(SMALL)


def test_block_that_expands_past_the_limit_is_refused():
    header, block = SMALL[:12], zstd.compress(bytes(MAX_BLOCK_SIZE + 1))
    with pytest.raises(LimitExceeded):
        Corpus(io.BytesIO(header + struct.pack("<II", len(block), zlib.crc32(header + block)) + block))


def test_full_disk_is_an_error_of_ours():
    with open("/dev/full", "wb", buffering=0) as full, pytest.raises(OutputError, match="No space"):
        write_corpus(*small_recording(), full)


@given(st.data())
def test_damaged_record_with_a_right_checksum_raises_only_our_errors(data):
    index = data.draw(st.integers(0, len(RECORDS) - 1))
    kind, payload = RECORDS[index]
    if kind == RecordKind.SAMPLE:
        payload = data.draw(mutations(payload))
    else:
        entry = json.loads(payload)
        values = st.none() | st.integers() | st.text(max_size=3) | st.lists(st.integers(), max_size=3)
        payload = json.dumps(entry | {data.draw(st.sampled_from(sorted(entry))): data.draw(values)}).encode()
    with suppress(MalformedInput):
        from_corpus(rewritten([*RECORDS[:index], (kind, payload), *RECORDS[index + 1 :]]))
