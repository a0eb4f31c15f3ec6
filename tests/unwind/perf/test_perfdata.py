import io
import json
import os
import random
import sys
import threading
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import perfwriter as w
from support.perfwriter import Attr, PerfWriter
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.errors import Error, MalformedInput, UnreadableInput
from unwind_audit.unwind.elf.blob import BytesBlob
from unwind_audit.unwind.perf.perfdata import PerfFiles, PerfPipe
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping
from unwind_audit.zstd import zstd

PC, SP = 8, 7
ID = "ab" * 20


def read(data, **options):
    recording = PerfFiles([BytesBlob(data)], **options)
    return list(recording.samples()), recording.info


def whole(data, **options):
    samples, info = read(data, **options)
    assert info.defects == []
    return samples


def small(*attrs, **options):
    perf = PerfWriter(*attrs, **options)
    perf.comm("app", exec=True)
    perf.mmap(0x1000, 0x3000, "/bin/app", offset=0x500, build_id=ID)
    for n in range(3):
        perf.sample(0x1100 + n, chain=[0x1100, 0x2200], registers={PC: 0x1100, SP: 0x7000}, stack=b"12345678")
    return perf


def assert_small(samples):
    assert [sample.ip for sample in samples] == [0x1100, 0x1101, 0x1102]
    for sample in samples:
        assert (sample.comm, sample.pid, sample.user_chain) == ("app", w.PID, [0x1100, 0x2200])
        assert (sample.register(PC), sample.register(SP), sample.register(12)) == (0x1100, 0x7000, None)
        assert sample.stack == b"12345678"
        mapping = sample.space.find(0x2FFF)
        assert (mapping.path, mapping.offset, mapping.build_id) == ("/bin/app", 0x500, ID)


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("container", ["file", "pipe"])
@pytest.mark.parametrize("compression", [None, 81, 83])
def test_every_container_gives_the_same_samples(big_endian, container, compression):
    perf = small(big_endian=big_endian, machine="mips64")
    if compression:
        perf.compress(compression)  # Each record straddles chunks, and COMPRESSED2 is padded.
        perf.records.insert(2, perf.record(68))
    samples, info = read(getattr(perf, container)())
    assert_small(samples)
    assert (info.machine, info.kernel_release, info.defects) == ("mips64", "6.12.0", [])
    assert samples[0].arch.name == ("mips64" if big_endian else "mips64el")


def test_feature_bitmap_of_a_32_bit_big_endian_recorder():
    assert read(small(big_endian=True, machine="mips").file(narrow_bitmap=True))[1].machine == "mips"


@pytest.mark.parametrize("read_format", [0, 7, 8, 31])
@pytest.mark.parametrize("branch_type", [0, 1 << 17, 1 << 19])
def test_every_field_before_the_registers_is_stepped_over(read_format, branch_type):
    assert_small(whole(small(Attr(2**17 - 1, read_format=read_format, branch_type=branch_type)).file()))


@pytest.mark.parametrize("size", [96, 136, 400])
def test_attrs_shorter_and_longer_than_we_know(size):
    assert_small(whole(small(Attr(size=size)).file()))
    assert_small(whole(small(Attr(size=size)).pipe()))


def test_simd_registers_lie_between_the_registers_and_the_dump():
    perf = PerfWriter()
    perf.sample(registers={PC: 5}, abi=2 | 4, stack=b"12345678")
    [sample] = whole(perf.file())
    assert (sample.register(PC), sample.stack, sample.arch.name) == (5, b"12345678", "x86_64")


@pytest.mark.parametrize("id_field", [w.ID, w.IDENTIFIER])
def test_events_with_different_layouts(id_field):
    plain = Attr(w.BASIC | id_field | w.PERIOD, id=9)
    perf = small(Attr(w.BOTH_CHAINS | id_field), plain)
    perf.sample(0x1999, attr=plain)
    *samples, last = whole(perf.file())
    assert_small(samples)
    assert (last.ip, last.user_chain, last.register_mask) == (0x1999, None, 0)


def test_payloads_that_follow_their_record_are_skipped():
    perf = small()
    perf.records.insert(0, perf.record(66, perf.pack("I", 11)) + b"\xff" * 11)
    perf.records.insert(3, perf.record(71, perf.words(300_000)) + b"\xff" * 300_000)
    perf.records.insert(0, perf.pack("IHH", 32770, 1, 8) + b"\xff" * 65536)  # simpleperf's long record
    assert_small(whole(perf.pipe() + b"[ perf record: Woken up 1 times to write data ]\n"))


def test_only_the_valid_part_of_a_dump_is_kept_unless_told_otherwise():
    perf = PerfWriter()
    perf.sample(registers={}, stack=b"abc", dump_size=16)
    perf.sample(registers={}, stack=b"12345678", dyn_size=0)
    assert [(s.stack, s.dump_size) for s in whole(perf.file())] == [(b"abc", 16), (b"", 8)]
    assert [s.stack for s in whole(perf.file(), trust_stack_size=True)] == [b"abc", b"12345678"]


def test_chains_are_parted_at_their_markers():
    perf = PerfWriter(Attr(max_stack=10))
    perf.sample(kernel=True, entries=[w.KERNEL, 1, 2, w.USER, 3, w.USER, 4, 2**64 - 1])
    perf.sample(kernel=True, entries=[w.GUEST_KERNEL, 5])
    perf.sample(entries=[w.USER])
    found = [(s.in_kernel, s.kernel_chain, s.user_chain, s.max_user_entries) for s in whole(perf.file())]
    assert found == [(True, [1, 2], [3, 4, 2**64 - 1], 8), (True, [], None, 10), (False, [], [], 10)]


def test_deferred_chains_reach_their_samples_in_time_order():
    perf = PerfWriter()
    perf.sample(1, kernel=True, entries=[w.KERNEL, 9, w.DEFERRED, 77])
    perf.sample(2, pid=200, entries=[w.DEFERRED, 77])  # The same cookie, of a task that never returns.
    perf.round()
    perf.sample(3, entries=[w.DEFERRED, 77])
    perf.round()
    perf.round()
    perf.deferred_chain(77, [5, 6])
    perf.sample(4, chain=[7])
    found = [(s.ip, s.kernel_chain, s.user_chain, s.deferred) for s in whole(perf.file())]
    assert found == [(1, [9], [5, 6], True), (2, [], None, True), (3, [], [5, 6], True), (4, [], [7], False)]


def paths_at(samples, pc):
    return [mapping and mapping.path for mapping in (sample.space.find(pc) for sample in samples)]


def test_sample_written_before_its_mapping_still_sees_it():
    perf = PerfWriter()
    perf.sample(time=20)
    perf.round()
    perf.mmap(0x1000, 0x2000, "/late", time=10, old=True)
    perf.sample(time=5)
    perf.round()
    assert paths_at(whole(perf.file()), 0x1000) == [None, "/late"]


def test_records_without_times_apply_in_file_order():
    perf = PerfWriter(Attr(sample_id_all=False))
    for path in ("/first", "/second"):
        perf.mmap(0x1000, 0x2000, path)
        perf.sample()
    assert paths_at(whole(perf.file()), 0x1000) == ["/first", "/second"]


def test_fork_copies_a_space_threads_share_it_and_exec_starts_afresh():
    perf = PerfWriter()
    perf.mmap(0x1000, 0x2000, "/parent")
    perf.fork(200)
    perf.fork(w.PID, tid=101)
    perf.mmap(0x1000, 0x2000, "/plugin")
    perf.sample(pid=200)
    perf.sample(tid=101)
    perf.comm("new", exec=True, pid=200)
    perf.sample(pid=200)
    perf.exit(200)
    perf.fork(200)  # The pid is used again.
    perf.sample(pid=200)
    assert paths_at(whole(perf.file()), 0x1000) == ["/parent", "/plugin", None, "/plugin"]


def test_space_stays_the_same_object_until_executable_memory_changes():
    perf = small()
    perf.mmap(0x8000, 0x9000, "/data", executable=False)
    perf.mmap(0x2000, 0x3000, "/bin/app", offset=0x1500, build_id=ID)  # mprotect repeats a part.
    perf.sample()
    perf.mmap(0xA000, 0xB000, "/lib")
    perf.sample()
    first, *_, same, changed = whole(perf.file())
    assert first.space is same.space is not changed.space
    assert first.space.find(0x1000) is changed.space.find(0x1000)


def test_remapping_agrees_with_a_table_of_every_address():
    rng, space, table = random.Random(1), AddressSpace([]), {}
    for step in range(3000):
        start = rng.randrange(5000)
        end = start + rng.choice([1, 2, 3, 5] if step % 500 else [900])
        new = Mapping(start, end, step, str(step), None) if step % 7 else None
        space = space.remapped(start, end, new)
        table |= {pc: new and (new.path, step + pc - start) for pc in range(start, end)}
    assert len(space.mappings) > 1000
    for pc in range(6000):
        found = space.find(pc)
        assert (found and (found.path, found.offset + pc - found.start)) == table.get(pc)


def test_listed_build_ids_padded_sized_and_empty():
    perf = PerfWriter()
    listed = {"/md5": ("cd" * 16, False), "/sized": ("ef" * 10 + "00" * 10, True), "/empty": ("", True)}
    for n, (path, (build_id, sized)) in enumerate(listed.items()):
        perf.list_build_id(path, build_id, sized=sized)
        perf.mmap(n, n + 1, path)
    perf.sample()
    [sample] = whole(perf.file())
    assert [m.build_id for m in sample.space.mappings] == ["cd" * 16, "ef" * 10 + "00" * 10, None]


def test_build_id_that_follows_its_mapping_in_a_pipe():
    perf = PerfWriter()
    perf.mmap(0x1000, 0x2000, "/app")
    perf.round()
    perf.round()
    perf.records.append(perf.build_id_record("/app", ID))
    perf.sample()
    assert whole(perf.pipe())[0].space.find(0x1000).build_id == ID


@pytest.mark.parametrize(
    ("machine", "narrow", "wide"),
    [("x86_64", "i686", "x86_64"), ("i686", "i686", "x86_64"), ("aarch64", "arm", "aarch64")],
)
def test_task_has_its_own_word_size(machine, narrow, wide):
    perf = PerfWriter(machine=machine)
    perf.sample(registers={}, abi=1)
    perf.sample(registers={}, abi=2)
    perf.mmap(0xF7FF_0000, 0xF7FF_2000, "[vdso]")  # Without registers, only this gives it away.
    perf.sample()
    assert [sample.arch.name for sample in whole(perf.file())] == [narrow, wide, narrow]


def test_unknown_architecture_still_counts_samples():
    samples, info = read(small(machine="loongarch64").file())
    assert ([s.arch for s in samples], info.machine) == ([None] * 3, "loongarch64")


def test_lost_records_are_counted_once_though_perf_repeats_the_total():
    perf = small()
    perf.lost(3)
    perf.lost(4)
    perf.add(13, perf.words(7))
    assert read(perf.file())[1].lost_records == 7


def test_killed_recorder_gives_its_samples_and_a_guessed_machine():
    perf = small(Attr(register_mask=2**32 - 1))
    perf.mmap(0x5000, 0x6000, "/lib/ld-linux-riscv64-lp64d.so.1", time=0)
    samples, info = read(perf.file(killed=True))
    assert [sample.arch.name for sample in samples] == ["riscv64"] * 3
    assert "killed" in info.defects[0]


@pytest.mark.parametrize("compressed", [False, True])
def test_truncated_file_never_looks_whole(compressed):
    perf = small()
    if compressed:
        perf.compress()
    data = perf.file()
    for size in range(len(data)):
        try:
            assert read(data[:size])[1].defects, size
        except MalformedInput:
            assert size < 104 + 8 + 144  # The header and the event.


def test_samples_that_perf_left_in_its_compressor_are_no_defect():
    perf = small()
    for seed in range(4):
        perf.sample(registers={}, stack=random.Random(seed).randbytes(20000))
    plain, perf.records, encoder = b"".join(perf.records), [], zstd.ZstdCompressor()
    pieces = (plain[at : at + 1000] for at in range(0, len(plain), 1000))
    packed = b"".join(encoder.compress(piece, encoder.FLUSH_BLOCK) for piece in pieces)
    perf.add(83, perf.words(65512) + packed[:65512])  # As full as perf makes one.
    samples, info = read(perf.file())
    assert (len(samples), info.defects) == (6, [])


def test_truncated_pipe_gives_the_samples_before_the_cut():
    samples, info = read(small().pipe()[:-1])
    assert len(samples) == 2
    assert "ends inside it" in info.defects[0]


def test_damaged_sample_is_skipped_and_named():
    perf = small()
    perf.sample(registers={}, stack=b"12345678", dyn_size=9)
    perf.sample()
    samples, info = read(perf.file())
    assert len(samples) == 4
    assert "9 valid bytes in a stack dump of 8" in info.defects[0]


def test_record_of_size_zero_ends_the_reading():
    perf = small()
    perf.records.insert(3, perf.pack("IHH", 9, 0, 0))
    samples, info = read(perf.file())
    assert len(samples) == 1
    assert "type 9 and size 0" in info.defects[0]


def test_compressed_records_that_expand_without_end_are_refused():
    perf = PerfWriter()
    perf.records = [perf.record(71, perf.words(2**60)), bytes(60 << 20)]
    perf.compress(chunk=2**30)
    assert "expands more than 5,000 times" in read(perf.file())[1].defects[0]


def test_first_file_format_is_refused_by_name():
    with pytest.raises(MalformedInput, match="PERFFILE"):
        read(b"PERFFILE" + bytes(200))


@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
def test_queue_over_its_budget_sorts_on_disk_in_little_memory(compressed, rounds):
    perf, times = PerfWriter(), [t % 3 + 3 * (t // 200) + 1 for t in range(800)]
    for n, time in enumerate(times):
        perf.sample(n, time=time, registers={}, stack=n.to_bytes(2) * 4096)
        if rounds and n % 300 == 299:
            perf.round()
    if compressed:
        perf.compress(chunk=100_000)
    recording = PerfFiles([BytesBlob(perf.file())], budget=500_000)
    tracemalloc.start()
    order = [s.ip for s in recording.samples() if s.stack == s.ip.to_bytes(2) * 4096]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert order == sorted(range(800), key=times.__getitem__)
    assert peak < 3_000_000  # The dumps are 6.5 MB.


def test_thread_directory_is_merged_by_time(tmp_path):
    main = PerfWriter()
    main.mmap(0x1000, 0x2000, "/app", time=1)
    (tmp_path / "data").write_bytes(main.file(directory=True))
    for number, times in enumerate([(2, 5), (), (3, 4)]):
        part = PerfWriter()
        for time in times:
            part.sample(time=time)
        (tmp_path / f"data.{number}").write_bytes(b"".join(part.records))
    with open_recording(tmp_path) as recording:
        assert [sample.time for sample in recording.samples()] == [2, 3, 4, 5]
        assert paths_at(recording.samples(), 0x1000) == ["/app"] * 4
    with open_recording(tmp_path / "data") as recording:
        assert "give the directory" in recording.info.defects[0]
    (tmp_path / "data.1").unlink()
    with pytest.raises(UnreadableInput, match=r"lacks the file data\.1"), open_recording(tmp_path):
        pass


@pytest.mark.parametrize("container", ["file", "pipe"])
def test_standard_input(monkeypatch, container):
    source, sink = os.pipe()

    def write():
        with open(sink, "wb") as file:
            file.write(getattr(small(), container)())

    threading.Thread(target=write).start()
    with open(source) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with open_recording("-") as recording:
            assert_small(list(recording.samples()))


def test_pipe_cannot_be_read_twice():
    data = small().pipe()
    recording = PerfPipe(data[:16], io.BytesIO(data[16:]).read)
    assert_small(list(recording.samples()))
    with pytest.raises(UnreadableInput, match="only once"):
        recording.samples()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (os.mkfifo, "empty"),
        (os.mkdir, "--threads"),
        (lambda path: path.write_text("some text"), "not a perf.data"),
        (lambda path: path.symlink_to(path), "symbolic links"),
        (lambda path: None, "No such file"),
    ],
)
def test_what_is_no_recording_is_refused_clearly(tmp_path, make, message):
    make(tmp_path / "x")
    with pytest.raises(UnreadableInput, match=message), open_recording(tmp_path / "x"):
        pass


def _seeds():
    perf = small(Attr(2**17 - 1, read_format=31), Attr(w.BASIC | w.IDENTIFIER, id=2))
    perf.fork(7)
    perf.sample(entries=[w.DEFERRED, 1])
    perf.deferred_chain(1, [2])
    perf.exit(7)
    perf.list_build_id("/bin/app", ID)
    plain = [perf.file(), perf.pipe()]
    perf.compress(chunk=500)
    return [*plain, perf.file()]


@settings(max_examples=400)
@given(st.sampled_from(_seeds()), st.randoms(use_true_random=True))
def test_mutated_recordings_raise_only_our_errors(seed, rng):
    data = bytearray(seed)
    for _ in range(rng.randint(1, 12)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
    try:
        samples, _ = read(bytes(data))
    except Error as error:
        assert error.message
    else:
        assert all(len(sample.stack) <= sample.dump_size for sample in samples)


def test_real_recordings_agree_with_what_perf_script_printed(data):
    folders = sorted(path.parent for path in data.glob("recordings/*/*/perf.data"))
    assert len(folders) > 20
    for folder in folders:
        truths = [json.loads(line) for line in (folder / "truth.jsonl").read_text().splitlines()]
        with open_recording(folder / "perf.data") as recording:
            for sample, truth in zip(recording.samples(), truths, strict=True):
                chain = None if sample.user_chain is None else [hex(entry) for entry in sample.user_chain]
                assert (sample.tid, sample.time, chain) == (
                    truth["tid"],
                    truth["time"],
                    truth["kernel_user_chain"],
                )
                assert len(sample.stack) == (truth["stack_bytes"] or 0)
                if chain:
                    assert paths_at([sample], sample.user_chain[0]) == [truth["sampled_dso"]]
            assert bool(recording.info.defects) == (folder.name == "killed")
