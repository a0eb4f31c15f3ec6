"""Our copies of the kernel's walkers: quirks on stacks of a few words, and agreement with real kernels."""

import json

import pytest

from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping, Sample
from unwind_audit.unwind.walks.kernel import walker_for

SP = 0xFFFF00000000
PC = 0x10000


def replay(name, registers, words, *, variant=None, mappings=(), **attributes):
    """`words` maps offsets from the stack pointer to values; the dump ends after the last."""
    arch = named(name)
    sample = Sample(1, 1, 0, AddressSpace(list(mappings)))
    sample.register_mask = sum(1 << index for index in registers)
    sample.registers = b"".join(registers[index].to_bytes(8, "little") for index in sorted(registers))
    order = "big" if arch.big_endian else "little"
    offsets = range(0, max(words) + 1, arch.word_size)
    sample.stack = b"".join(words.get(at, 0).to_bytes(arch.word_size, order) for at in offsets)
    for attribute, value in attributes.items():
        setattr(sample, attribute, value)
    walk = walker_for(arch, variant=variant).replay(sample)
    return walk.chain, walk.stop


def test_x86_64_emits_zero_and_runs_round_a_cycle_to_the_limit():
    assert replay("x86_64", {8: PC, 7: SP, 6: SP}, {0: SP, 8: 0}) == ([PC] + [0] * 126, "depth-limit")


def test_deferred_walker_refuses_that_cycle():
    assert replay("x86_64", {8: PC, 7: SP, 6: SP}, {0: SP, 8: 5}, deferred=True) == ([PC, 5], "end-of-chain")


@pytest.mark.parametrize(
    ("fp", "stop"),
    [
        (0, "end-of-chain"),
        (2**64 - 8, "end-of-chain"),
        (0x5555000, "outside-capture"),
        (SP + 8, "outside-capture"),
    ],
)
def test_wild_frame_pointer_only_ends_the_walk(fp, stop):
    assert replay("x86_64", {8: PC, 7: SP, 6: fp}, {8: 1}) == ([PC], stop)


def test_unrecorded_frame_register_is_not_taken_for_zero():
    assert replay("x86_64", {8: PC, 7: SP}, {8: 1}) == ([PC], "missing-register")


def test_i686_ignores_the_upper_half_of_registers():
    assert replay("i686", {8: PC, 7: 0x8000, 6: 7 << 32 | 0x8000}, {0: 0, 4: 9}) == ([PC, 9], "end-of-chain")


def test_aarch64_strips_signatures_and_stops_after_a_link_that_does_not_rise():
    words = {0: SP + 16, 8: 0x23 << 48 | 0x20000, 16: SP, 24: 0x30000}
    assert replay("aarch64", {32: PC, 31: SP, 29: SP}, words) == ([PC, 0x20000, 0x30000], "end-of-chain")


def test_aarch64_stops_at_a_record_that_links_to_itself():
    assert replay("aarch64", {32: PC, 31: SP, 29: SP}, {0: SP, 8: 0x20000}) == ([PC, 0x20000], "end-of-chain")


def test_arm_reads_an_apcs_frame_and_keeps_the_thumb_bit():
    assert replay("arm", {15: PC, 13: 0x8000, 11: 0x800C}, {0: 0, 8: 0x20001}) == (
        [PC, 0x20001],
        "end-of-chain",
    )


def test_riscv64_lets_ra_displace_the_first_saved_address():
    words = {0: SP + 32, 8: 0x20000, 16: 0, 24: 0x30000}
    assert replay("riscv64", {0: PC, 1: 0x10040, 2: SP, 8: SP + 16}, words)[0] == [PC, 0x10040, 0x30000]


def test_ppc64_emits_the_link_register_and_skips_the_first_frames_slot():
    words = {0: SP + 32, 16: 0xBAD0, 32: 0, 48: 0x20000}
    assert replay("ppc64", {32: PC, 1: SP, 36: 0x10040}, words) == ([PC, 0x10040, 0x20000], "end-of-chain")


def test_ppc64_restarts_from_the_registers_in_a_signal_frame():
    frame, interrupted = 32, 4096
    saved = frame + 360
    words = {0: SP + frame, frame: SP + interrupted, frame + 16: SP + frame + 1840, interrupted: 0}
    words |= {frame + 1864: SP + frame + 1880, frame + 1872: SP + frame + 128}
    words |= {saved + 8: SP + interrupted, saved + 8 * 32: 0x50000, saved + 8 * 36: 0x60000}
    assert replay("ppc64le", {32: PC, 1: SP, 36: 0x10040}, words)[0] == [PC, 0x10040, 0x50000, 0x60000]


@pytest.mark.parametrize(
    ("variant", "chain"),
    [("s390x-6.7", [PC, 0xDEAD0]), ("s390x-6.10", [PC, 0x14000]), ("s390x-6.19", [PC])],
)
def test_s390x_variants_differ_on_an_unwritten_slot(variant, chain):
    words = {0: SP + 160, 112: 0xDEAD0, 160: 0, 272: 1}
    assert replay("s390x", {33: PC, 15: SP, 14: 0x14000}, words, variant=variant)[0] == chain


def test_s390x_crosses_the_vdso_wrapper():
    vdso = Mapping(PC, PC + 0x1000, 0, "[vdso]", None)
    words = {0: 0, 160: 0x20000, 168: SP + 328, 328: 0, 440: 0x30000}
    assert replay("s390x", {33: PC, 15: SP}, words, mappings=[vdso])[0] == [PC, 0x20000, 0x30000]


@pytest.mark.parametrize(
    ("arch", "release", "name"),
    [
        ("s390x", "6.6.9", None),
        ("s390x", "6.9.1-200.fc40.s390x", "s390x-6.7"),
        ("s390x", "6.18.0", "s390x-6.10"),
        ("s390x", "7.0.0", "s390x-6.19"),
        ("s390x", "", "s390x-6.19"),
        ("mipsel", "6.12.0", None),
    ],
)
def test_release_chooses_the_walker(arch, release, name):
    walker = walker_for(named(arch), release)
    assert (walker and walker.name) == name


@pytest.mark.parametrize("arch", ["x86_64", "i686", "aarch64", "armhf", "ppc64le", "s390x", "riscv64"])
@pytest.mark.parametrize("variant", ["none", "mixed", "all"])
def test_replay_is_the_real_kernels_chain_as_far_as_the_dump_goes(data, arch, variant):
    folder = data / "recordings" / arch / variant
    truths = [json.loads(line) for line in (folder / "truth.jsonl").read_text().splitlines()]
    whole = 0
    with open_recording(str(folder / "corpus.uac")) as recording:
        for sample, truth in zip(recording.samples(), truths, strict=True):
            if truth["kernel_user_chain"] and sample.stack:
                kernel = [int(address, 16) for address in truth["kernel_user_chain"]]
                walk = walker_for(sample.arch, recording.info.kernel_release).replay(sample)
                assert walk.chain == (kernel[: len(walk.chain)] if walk.stop == "outside-capture" else kernel)
                whole += walk.chain == kernel
    assert whole > len(truths) / 3
