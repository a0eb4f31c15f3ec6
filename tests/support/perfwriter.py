"""Writes perf.data by hand, from the layouts in perf_event.h and independently of the reader.

perf = PerfWriter()
perf.mmap(0x1000, 0x2000, "/usr/bin/app", build_id="ab" * 20)
perf.sample(0x1100, chain=[0x1100, 0x1200], registers={8: 0x1100, 7: 0x7000}, stack=b"...")
path.write_bytes(perf.file())
"""

import struct
from dataclasses import dataclass

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << n for n in range(12)
)
REGS_USER, STACK_USER, WEIGHT, DATA_SRC, IDENTIFIER = (1 << n for n in range(12, 17))
BASIC = IP | TID | TIME
BOTH_CHAINS = BASIC | CALLCHAIN | REGS_USER | STACK_USER

KERNEL, USER, DEFERRED, GUEST_KERNEL = (2**64 - n for n in (128, 512, 640, 2176))
X86_64_REGISTERS = 0xFF0FFF
PID = 100


@dataclass
class Attr:
    fields: int = BOTH_CHAINS
    register_mask: int = X86_64_REGISTERS
    read_format: int = 0
    branch_type: int = 0
    max_stack: int = 0
    sample_id_all: bool = True
    size: int = 128
    id: int = 1
    event: tuple[int, int] = (1, 0)  # type and config: cpu-clock


class PerfWriter:
    """Records get rising times unless they are given one."""

    def __init__(self, *attrs, machine="x86_64", release="6.12.0", hostname="elsewhere", big_endian=False):
        self.attrs = attrs or (Attr(),)
        self.order = ">" if big_endian else "<"
        self.strings = {3: hostname, 4: release, 6: machine}
        self.records = []
        self.build_ids = []
        self.clock = 0

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def record(self, kind, body=b"", misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def add(self, kind, body=b"", misc=0):
        self.records.append(self.record(kind, body, misc))

    def sample(
        self,
        ip=0x1000,
        *,
        chain=None,
        entries=None,
        registers=None,
        abi=2,
        stack=b"",
        dump_size=None,
        dyn_size=None,
        pid=PID,
        tid=None,
        time=None,
        kernel=False,
        attr=None,
        period=4000,
    ):
        """`chain` is the user part; `entries` is instead the whole chain, with its markers."""
        attr = attr or self.attrs[0]
        if entries is None:
            entries = [] if chain is None else [USER, *chain]
        size = -(-len(stack) // 8) * 8 if dump_size is None else dump_size
        valid = len(stack) if dyn_size is None else dyn_size
        wanted = [n for n in range(64) if attr.register_mask >> n & 1]
        values = [abi, *(registers.get(n, 0) for n in wanted)] if registers is not None else [0]
        if registers is not None and abi & 4:
            values += [2, 2, 1, 1, *[9] * 5]
        parts = {
            IDENTIFIER: self.words(attr.id),
            IP: self.words(ip),
            TID: self.pack("II", pid, tid or pid),
            TIME: self.words(self._time(time)),
            ADDR: self.words(0xADD),
            ID: self.words(attr.id),
            STREAM_ID: self.words(7),
            CPU: self.pack("II", 1, 0),
            PERIOD: self.words(period),
            READ: self._counts(attr.read_format),
            CALLCHAIN: self.words(len(entries), *entries),
            RAW: self.pack("I", 12) + b"tracepoint\0\0",
            BRANCH_STACK: self._branches(attr.branch_type),
            REGS_USER: self.words(*values),
            STACK_USER: self.words(size) + (stack.ljust(size, b"\xee") + self.words(valid) if size else b""),
            WEIGHT: self.words(3),
            DATA_SRC: self.words(5),
        }
        self.add(9, b"".join(part for bit, part in parts.items() if attr.fields & bit), 1 if kernel else 2)

    def mmap(
        self, start, end, path, *, offset=0, build_id=None, executable=True, pid=PID, time=None, old=False
    ):
        body = self.pack("IIQQQ", pid, pid, start, end - start, offset)
        misc = 2 | (not executable) << 13 | bool(build_id) << 14
        if not old:
            raw = bytes.fromhex(build_id or "")
            body += struct.pack("B3x20s", len(raw), raw) + self.pack("II", 5 if executable else 1, 2)
        self.add(1 if old else 10, body + _name(path) + self._trailer(pid, time), misc)

    def comm(self, name, *, exec=False, pid=PID, tid=None):
        self.add(3, self.pack("II", pid, tid or pid) + _name(name) + self._trailer(pid), exec << 13)

    def fork(self, pid, *, parent=PID, tid=None):
        self.add(7, self.pack("IIIIQ", pid, parent, tid or pid, parent, 0) + self._trailer(pid))

    def exit(self, pid, *, tid=None):
        self.add(4, self.pack("IIIIQ", pid, 1, tid or pid, 1, 0) + self._trailer(pid))

    def lost(self, count):
        self.add(2, self.words(1, count) + self._trailer(PID))

    def deferred_chain(self, cookie, chain, *, pid=PID):
        self.add(22, self.words(cookie, len(chain), *chain) + self._trailer(pid))

    def round(self):
        self.add(68)

    def build_id_record(self, path, build_id, *, sized=True):
        raw = bytes.fromhex(build_id)
        body = self.pack("i20sB3x", -1, raw, len(raw) * sized) + _name(path)
        return self.record(67, body, 2 | sized << 15)

    def list_build_id(self, path, build_id, *, sized=True):
        self.build_ids.append(self.build_id_record(path, build_id, sized=sized))

    def compress(self, kind=83, chunk=50):
        """Replaces the records so far by one unfinished zstd stream, cut every `chunk` plain bytes."""
        from unwind_audit.zstd import zstd

        plain, self.records, encoder = b"".join(self.records), [], zstd.ZstdCompressor()
        for at in range(0, len(plain), chunk):
            data = encoder.compress(plain[at : at + chunk], encoder.FLUSH_BLOCK)
            self.add(kind, data if kind == 81 else self.words(len(data)) + data + bytes(-len(data) % 8))

    def file(self, *, killed=False, narrow_bitmap=False, directory=False):
        ids = self.words(*(attr.id for attr in self.attrs))
        attrs = b"".join(self._attr(a) + self.words(104 + 8 * n, 8) for n, a in enumerate(self.attrs))
        data, start = b"".join(self.records), 104 + len(ids) + len(attrs)
        features = {
            2: b"".join(self.build_ids),
            **self._features(),
            **({24: self.words(1)} if directory else {}),
        }
        bits = sum(1 << number for number in features)
        bitmap = self.pack("I28x" if narrow_bitmap else "Q24x", bits)
        sizes = self.words(104, len(attrs) // len(self.attrs), 104 + len(ids), len(attrs), start)
        header = self._magic() + sizes + self.words(0 if killed else len(data), 0, 0) + bitmap
        table, at = b"", start + len(data) + 16 * len(features)
        for section in features.values():
            table += self.words(at, len(section))
            at += len(section)
        return header + ids + attrs + data + (b"" if killed else table + b"".join(features.values()))

    def pipe(self):
        attrs = [self.record(64, self._attr(attr) + self.words(attr.id)) for attr in self.attrs]
        features = [self.record(80, self.words(number) + data) for number, data in self._features().items()]
        end_mark = self.record(
            80, self.words(6)
        )  # As if this perf knew five features: it collides with ARCH.
        return b"".join([self._magic(), self.words(16), *attrs, *features, end_mark, *self.records])

    def _magic(self):
        return self.words(int.from_bytes(b"PERFILE2", "little"))

    def _features(self):
        return {n: self.pack("I", len(_name(text))) + _name(text) for n, text in self.strings.items()}

    def _attr(self, attr):
        flags = bytes([0, 0, attr.sample_id_all * (0x20 if self.order == ">" else 0x04)])
        values = (attr.fields, attr.read_format, flags, attr.branch_type, attr.register_mask, attr.max_stack)
        packed = self.pack("IIQ8xQQ8s24xQQ20xH", attr.event[0], attr.size, attr.event[1], *values)
        return packed[: attr.size].ljust(attr.size, b"\0")

    def _time(self, time):
        self.clock += 10
        return self.clock if time is None else time

    def _trailer(self, pid, time=None):
        attr = self.attrs[0]
        parts = {TID: self.pack("II", pid, pid), TIME: self.words(self._time(time))}
        parts |= dict.fromkeys((ID, STREAM_ID, CPU, IDENTIFIER), self.words(attr.id))
        return b"".join(part for bit, part in parts.items() if attr.fields & bit and attr.sample_id_all)

    def _counts(self, read_format):
        times = [77] * (read_format & 3).bit_count()
        value = [88] * (1 + (read_format & 20).bit_count())
        return self.words(2, *times, *value, *value) if read_format & 8 else self.words(*value, *times)

    def _branches(self, branch_type):
        index, counters = [4] * (branch_type >> 17 & 1), [6, 6] * (branch_type >> 19 & 1)
        return self.words(2, *index, *[5] * 6, *counters)


def _name(text):
    raw = text if isinstance(text, bytes) else text.encode()
    return raw + bytes(8 - len(raw) % 8)
