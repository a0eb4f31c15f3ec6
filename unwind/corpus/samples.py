"""The records of a corpus that are binary: a sample, and the event of the samples that follow."""

import struct
from collections.abc import Callable
from typing import Final

from unwind_audit.text import decode_name
from unwind_audit.unwind.architecture import architectures
from unwind_audit.unwind.corpus.format import damaged
from unwind_audit.unwind.perf.sample import AddressSpace, Sample

# pid, tid, time, ip, register mask, dump size, limit of user entries, flags; then the lengths of what
# follows: architecture, command name, stack, kernel chain and user chain.
_HEAD: Final = struct.Struct("<qqQQQQqB5I")
_PERIOD: Final = struct.Struct("<Q")
_IN_KERNEL, _DEFERRED, _HAS_USER_CHAIN = 1, 2, 4
_ARCHITECTURES: Final = {arch.name.encode(): arch for arch in architectures()}


def encode_sample(sample: Sample) -> bytes:
    arch = sample.arch.name.encode() if sample.arch else b""
    comm = sample.comm.encode("utf-8", "surrogatepass")
    user_chain = sample.user_chain or []
    flags = _IN_KERNEL * sample.in_kernel | _DEFERRED * sample.deferred
    flags |= _HAS_USER_CHAIN * (sample.user_chain is not None)
    head = _HEAD.pack(
        *(sample.pid, sample.tid, sample.time, sample.ip, sample.register_mask),
        *(sample.dump_size, sample.max_user_entries, flags),
        *(len(arch), len(comm), len(sample.stack), len(sample.kernel_chain), len(user_chain)),
    )
    entries = sample.kernel_chain + user_chain
    return b"".join(
        (head, arch, comm, sample.stack, struct.pack(f"<{len(entries)}Q", *entries), sample.registers)
    )


def decode_sample(payload: bytes, space_of: Callable[[int], AddressSpace]) -> Sample:
    if len(payload) < _HEAD.size:
        raise damaged("a sample is too short")
    pid, tid, time, ip, mask, dump_size, limit, flags, *lengths = _HEAD.unpack_from(payload)
    arch_size, comm_size, stack_size, kernel_count, user_count = lengths
    comm_at = _HEAD.size + arch_size
    stack_at = comm_at + comm_size
    chains_at = stack_at + stack_size
    registers_at = chains_at + 8 * (kernel_count + user_count)
    if registers_at + 8 * mask.bit_count() != len(payload) or limit > 0xFFFF:
        raise damaged("the sizes in a sample do not add up")
    sample = Sample(pid, tid, time, space_of(pid))
    try:
        sample.comm = payload[comm_at:stack_at].decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise damaged("a sample's command name is not UTF-8") from error
    sample.arch = _ARCHITECTURES.get(payload[_HEAD.size : comm_at])
    sample.ip, sample.dump_size, sample.max_user_entries = ip, dump_size, limit
    sample.in_kernel, sample.deferred = bool(flags & _IN_KERNEL), bool(flags & _DEFERRED)
    sample.register_mask, sample.registers = mask, payload[registers_at:]
    sample.stack = payload[stack_at:chains_at]
    entries = list(struct.unpack_from(f"<{kernel_count + user_count}Q", payload, chains_at))
    sample.kernel_chain = entries[:kernel_count]
    sample.user_chain = entries[kernel_count:] if flags & _HAS_USER_CHAIN else None
    return sample


def encode_event(name: str, period: int) -> bytes:
    return _PERIOD.pack(period) + name.encode()


def decode_event(payload: bytes) -> tuple[str, int]:
    if len(payload) < _PERIOD.size:
        raise damaged("an event is too short")
    return decode_name(payload[_PERIOD.size :]), _PERIOD.unpack_from(payload)[0] or 1
