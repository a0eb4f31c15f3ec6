"""Reads the events of a recording (`perf_event_attr`), and the layout that each gives its samples."""

# Hot: compiled by mypyc.

from struct import Struct
from typing import Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.perf.recording import TIME_EVENTS, generic_name
from unwind_audit.unwind.perf.records import Order, require
from unwind_audit.unwind.perf.sample import Sample

MAX_EVENT_IDS: Final = 1 << 21  # perf writes one for each event, CPU and thread.
MAX_EVENTS: Final = 1 << 16

# Bits of sample_type.
IP: Final = 1 << 0
TID: Final = 1 << 1
TIME: Final = 1 << 2
ADDR: Final = 1 << 3
READ: Final = 1 << 4
CALLCHAIN: Final = 1 << 5
ID: Final = 1 << 6
CPU: Final = 1 << 7
PERIOD: Final = 1 << 8
STREAM_ID: Final = 1 << 9
RAW: Final = 1 << 10
BRANCH_STACK: Final = 1 << 11
REGS_USER: Final = 1 << 12
STACK_USER: Final = 1 << 13
IDENTIFIER: Final = 1 << 16

# Bits of the word that precedes the registers.
ABI_32: Final = 1
ABI_64: Final = 2
_ABI_SIMD: Final = 4

_READ_TIMES: Final = 1 | 2  # TOTAL_TIME_ENABLED, TOTAL_TIME_RUNNING
_READ_PER_VALUE: Final = 4 | 16  # ID, LOST
_READ_GROUP: Final = 8
_BRANCH_HW_INDEX: Final = 1 << 17
_BRANCH_COUNTERS: Final = 1 << 19
_FREQUENCY: Final = 10  # The numbers of two flags.
_SAMPLE_ID_ALL: Final = 18
_DEFAULT_MAX_STACK: Final = 127
_FIRST_ATTR_SIZE: Final = 64

# A call chain's entries from here up are markers, which say whose the following entries are.
_FIRST_MARKER: Final = 0xFFFF_FFFF_FFFF_F001
_KERNEL: Final = 0xFFFF_FFFF_FFFF_FF80
_USER: Final = 0xFFFF_FFFF_FFFF_FE00
_USER_DEFERRED: Final = 0xFFFF_FFFF_FFFF_FD80


class Event:
    """Decodes the samples of one event.

    Field offsets count from the start of a record; 0 means that the field is absent.
    """

    def __init__(self, attr: bytes, order: Order) -> None:
        require(attr, _FIRST_ATTR_SIZE)
        attr = attr[:112].ljust(112, b"\0")  # Attrs grow. Old ones lack fields; we need no newer ones.
        self.order = order
        kind, config = order.u32(attr, 0), order.u64(attr, 8)
        generic = generic_name(kind, config)
        self.is_generic = bool(generic)
        self.name = generic or f"event-{kind}-{config:#x}"
        self.period = 1 if _flag(attr, _FREQUENCY, order) else order.u64(attr, 16) or 1
        self.fields = fields = order.u64(attr, 24)
        self.read_format = order.u64(attr, 32)
        self.branch_type = order.u64(attr, 72)
        self.register_mask = order.u64(attr, 80)
        self.register_count = self.register_mask.bit_count()
        self.max_stack = order.u16(attr, 108) or _DEFAULT_MAX_STACK
        self._pack_registers = Struct(f"<{self.register_count}Q").pack

        self.ip_at = _offset(fields, IP, IDENTIFIER)
        self.tid_at = _offset(fields, TID, IDENTIFIER | IP)
        self.time_at = _offset(fields, TIME, IDENTIFIER | IP | TID)
        self.id_at = _offset(fields, IDENTIFIER, 0) or _offset(fields, ID, IP | TID | TIME | ADDR)
        self.period_at = _offset(fields, PERIOD, IDENTIFIER | IP | TID | TIME | ADDR | ID | STREAM_ID | CPU)
        self.fixed_size = 8 + _size(
            fields, IDENTIFIER | IP | TID | TIME | ADDR | ID | STREAM_ID | CPU | PERIOD
        )

        # With sample_id_all, the kernel's other records end with a few of these fields.
        trailer = fields if _flag(attr, _SAMPLE_ID_ALL, order) else 0
        self.time_from_end = _offset(trailer, TIME, ID | STREAM_ID | CPU | IDENTIFIER)
        self.id_from_end = _offset(trailer, IDENTIFIER, 0) or _offset(trailer, ID, STREAM_ID | CPU)

    def decode(self, record: bytes, sample: Sample, trust_stack_size: bool) -> tuple[int, int]:
        """Fills in chains, registers and dump. Returns the register ABI and a deferred chain's cookie."""
        order = self.order
        fields = self.fields
        at = self.fixed_size
        abi = cookie = 0
        if self.ip_at:
            sample.ip = order.u64(record, self.ip_at)
        sample.event = self.name
        sample.period = (order.u64(record, self.period_at) or 1) if self.period_at else self.period
        if fields & READ:
            at = self._after_counts(record, at)
        if fields & CALLCHAIN:
            count = order.u64(record, at)
            if count:
                cookie = _split_chain(order.words(record, at + 8, count), sample)
            at += 8 + 8 * count
        sample.max_user_entries = max(self.max_stack - len(sample.kernel_chain), 0)
        if fields & RAW:
            at += 4 + order.u32(record, at)
        if fields & BRANCH_STACK:
            entry_size = 32 if self.branch_type & _BRANCH_COUNTERS else 24
            at += (16 if self.branch_type & _BRANCH_HW_INDEX else 8) + entry_size * order.u64(record, at)
        if fields & REGS_USER:
            abi = order.u64(record, at)
            at = self._registers(record, at + 8, abi, sample) if abi else at + 8
        if fields & STACK_USER:
            self._stack(record, at, sample, trust_stack_size)
        require(record, at)
        return abi, cookie

    def _after_counts(self, record: bytes, at: int) -> int:
        times = _size(self.read_format, _READ_TIMES)
        value = 8 + _size(self.read_format, _READ_PER_VALUE)
        if self.read_format & _READ_GROUP:
            return at + 8 + times + value * self.order.u64(record, at)
        return at + times + value

    def _registers(self, record: bytes, at: int, abi: int, sample: Sample) -> int:
        end = at + 8 * self.register_count
        require(record, end)
        sample.register_mask = self.register_mask
        if self.order.big_endian:
            sample.registers = self._pack_registers(*self.order.words(record, at, self.register_count))
        else:
            sample.registers = record[at:end]
        if abi & _ABI_SIMD:
            vectors, vector_words, predicates, predicate_words = self.order.words(record, end, 4)
            end += 8 * (4 + vectors * vector_words + predicates * predicate_words)
        return end

    def _stack(self, record: bytes, at: int, sample: Sample, trust_size: bool) -> None:
        size = self.order.u64(record, at)
        if not size:
            return
        valid = self.order.u64(record, at + 8 + size)  # dyn_size. The rest is old ring-buffer content.
        if valid > size:
            raise MalformedInput(f"it claims {valid} valid bytes in a stack dump of {size}")
        sample.dump_size = size
        sample.stack = record[at + 8 : at + 8 + (size if trust_size and not valid else valid)]


class Events:
    """Finds the event that a record belongs to. Layouts can differ, but all agree on where the id is."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.all: list[Event] = []
        self._by_id: dict[int, Event] = {}

    def add(self, attr: bytes, ids: bytes) -> None:
        if len(self.all) >= MAX_EVENTS or len(self._by_id) + len(ids) // 8 > MAX_EVENT_IDS:
            raise LimitExceeded(f"more than {MAX_EVENTS:,} events or {MAX_EVENT_IDS:,} event ids")
        event = Event(attr, self.order)
        self.all.append(event)
        for number in self.order.words(ids, 0, len(ids) // 8):
            self._by_id[number] = event

    def names(self) -> list[str]:
        """Returns the events' names: first those with stacks, and among equals those that measure time."""
        ranked = sorted(
            self.all,
            key=lambda event: (not event.fields & (CALLCHAIN | STACK_USER), event.name not in TIME_EVENTS),
        )
        return list(dict.fromkeys(event.name for event in ranked if event.name != "dummy"))

    def of_sample(self, record: bytes) -> Event:
        first = self._first()
        if len(self.all) == 1 or not first.id_at:
            return first
        number = self.order.u64(record, first.id_at)
        event = self._by_id.get(number)
        if event is None and number:
            raise MalformedInput(f"it belongs to event id {number}, which the header does not list")
        return event or first

    def time_of_other(self, record: bytes) -> int | None:
        """Returns the time of a record that is not a sample, if such records have one."""
        event = self._first()
        if len(self.all) > 1 and event.id_from_end:
            event = self._by_id.get(self._from_end(record, event.id_from_end), event)
        return self._from_end(record, event.time_from_end) if event.time_from_end else None

    def _first(self) -> Event:
        if not self.all:
            raise MalformedInput("it comes before the description of any event")
        return self.all[0]

    def _from_end(self, record: bytes, distance: int) -> int:
        require(record, 8 + distance)
        return self.order.u64(record, len(record) - distance)


def _flag(attr: bytes, number: int, order: Order) -> bool:
    mask = 0x80 >> number % 8 if order.big_endian else 1 << number % 8  # A C bit-field.
    return bool(attr[40 + number // 8] & mask)


def _size(fields: int, which: int) -> int:
    return 8 * (fields & which).bit_count()


def _offset(fields: int, field: int, before: int) -> int:
    return 8 + _size(fields, before) if fields & field else 0


def _split_chain(entries: list[int], sample: Sample) -> int:
    """Parts the kernel's entries from the user's. Returns the cookie, if the user part was deferred."""
    first = entries[0]
    if first == _USER and entries.count(_USER) == 1:  # The usual case.
        sample.user_chain = entries[1:]
        return 0
    part = sample.kernel_chain
    if first < _FIRST_MARKER and not sample.in_kernel:
        part = sample.user_chain = []
    for index, entry in enumerate(entries):
        if entry == _USER:  # ppc64 repeats it at each signal frame.
            part = sample.user_chain = sample.user_chain or []
        elif sample.user_chain is not None or entry < _FIRST_MARKER:
            part.append(entry)  # A wild frame pointer can yield any value, even a marker's.
        elif entry == _USER_DEFERRED:
            return entries[index + 1] if index + 1 < len(entries) else 0
        else:
            part = sample.kernel_chain if entry == _KERNEL else []  # Else a guest's or a hypervisor's.
    return 0
