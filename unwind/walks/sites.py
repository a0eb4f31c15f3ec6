"""Resolves each code address of a process once."""

# Hot: compiled by mypyc.

from collections.abc import Callable
from typing import Final

from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.recording import NameCode
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping, Sample
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.walks.address_info import AddressInfo, Stop
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.module import FindModule, MappedFile, Module, is_generated
from unwind_audit.unwind.walks.registers import Layout, Shortcut
from unwind_audit.unwind.walks.runtimes import Runtime, has_generated_code, is_root, runtime_of

MAX_CACHED_SITES: Final = 200_000
MAX_CACHED_SPACES: Final = 1024
_C_LIBRARY: Final = ("libc.so", "libc-", "libpthread.so", "libpthread-", "ld-", "ld.so", "ld64.so")
_NOWHERE: Final = AddressInfo(None, Stop.NO_MAPPING)
_NO_MODULE: Final = AddressInfo(None, Stop.NO_MODULE)
_NO_SHORTCUT: Final = Shortcut(_NOWHERE, None)


class HiddenFrames:
    """Holds the code without a record that may lie unseen between two entries of a kernel's chain."""

    def __init__(self, may_be_callee: bool, is_certain: bool, suspects: "list[Site]") -> None:
        self.may_be_callee = may_be_callee  # The outer entry's call may be one of the inner function.
        self.is_certain = is_certain  # One of the suspects does lie there.
        self.suspects = suspects  # Each is a call, or stands for any function of its module.


class Site:
    """Stands for one code address. Within a sample, the same address is always the same object."""

    def __init__(self, address: int, is_pc: bool, mapping: Mapping | None) -> None:
        self.address = address  # Without a signature or Thumb bit.
        self.is_pc = is_pc  # A pc. Otherwise a return address, which belongs to the call before it.
        self.mapping = mapping
        self.module: Module | None = None
        self.vaddr = -1  # `address` in the ELF file.
        self.is_signal_trampoline = False
        self.is_stub = False
        self.in_vdso = False
        self.in_c_library = mapping is not None and mapping.path.rpartition("/")[2].startswith(_C_LIBRARY)
        self.from_code = False  # Its frame is stepped over by reading code.
        self.runtime: Runtime | None = None  # What generated its code, if no file holds that.
        self.frame_number = -1  # Left to whoever numbers the functions of a recording.
        self.packed_frame_number = b""
        self.kinds = -1  # Which runtime's code it is. `RuntimeWeights` fills it in.
        self.place = _NOWHERE if mapping is None else _NO_MODULE
        self.shortcut = _NO_SHORTCUT
        self._sframe_shortcut: Shortcut | None = None
        self._function: Function | None = None
        self._caller: Site | None = None
        self._caller_address = 0
        self._other_caller: Site | None = None
        self._other_caller_address = 0
        self._judged = False
        self._verdict = Verdict.UNKNOWN
        self._origin: Origin | None = None
        self._compiled: bool | None = None
        self._flagged: bool | None = None
        self._cfi_fault: str | None = None
        self._name: str | None = None
        self._startup: bool | None = None
        self._linked: bool | None = None
        self._only_needs_the_flag: bool | None = None
        self._hidden: dict[tuple[str, int], HiddenFrames] | None = None

    @property
    def inside(self) -> int:
        """Returns an ELF address within the instruction that this site stands for."""
        return self.vaddr if self.is_pc or self.is_signal_trampoline else self.vaddr - 1

    @property
    def function(self) -> Function | None:
        if not self._judged:
            self._judge()
        return self._function

    @property
    def is_flagged(self) -> bool:
        """Returns whether its binary as a whole keeps the chain."""
        if self._flagged is None:
            self._flagged = self.module is not None and self.module.chain is Chain.ON
        return self._flagged

    @property
    def verdict(self) -> Verdict:
        """Returns the verdict of the call that is on the stack, or of the state at a pc: a function's own is
        its worst call's.
        """
        if not self._judged:
            self._judge()
        return self._verdict

    @property
    def origin(self) -> Origin:
        """Returns its function's origin.

        Code whose compiler has no option for frames counts as the toolchain's own.
        """
        if self._origin is None:
            module, function = self.module, self.function
            if module is None or function is None:
                self._origin = Origin.COMPILED
            else:
                self._origin = (
                    module.origin_of(function)
                    if function.in_table or module.takes_flags
                    else Origin.TOOLCHAIN
                )
        return self._origin

    @property
    def is_compiled(self) -> bool:
        """Returns whether a compiler is known to have made its function."""
        if self._compiled is None:
            module, function = self.module, self.function
            self._compiled = module is not None and function is not None and module.is_compiled(function)
        return self._compiled

    @property
    def only_needs_the_flag(self) -> bool:
        """Returns whether it is a call without a record, in compiled code of a binary that lacks the flag."""
        if self._only_needs_the_flag is None:
            is_call = not self.is_pc and not self.is_signal_trampoline and not self.in_vdso
            lacks = is_call and (self.verdict is Verdict.BREAKS or self.verdict is Verdict.SKIPS)
            self._only_needs_the_flag = (
                lacks and self.origin is Origin.COMPILED and self.is_compiled and not self.is_flagged
            )
        return self._only_needs_the_flag

    def _judge(self) -> None:
        self._judged = True
        module = self.module
        function = self._function = None if module is None else module.function_at(self.inside)
        if module is None or function is None:
            return
        self._verdict = function.verdict
        if not function.at_fault or self.is_signal_trampoline:
            return
        # Without the flag, a compiler makes one kind of frame for the whole function.
        if not (function.lacks and function.origin is Origin.COMPILED and module.chain is Chain.OFF):
            here = module.verdict_at(self.vaddr, self.is_pc)
            if function.lacks or here is Verdict.BREAKS:
                self._verdict = here

    @property
    def is_linked(self) -> bool:
        """Returns whether the function's own record or back chain is in place here, which it is not in a
        prologue.
        """
        if self._linked is None:
            module, function = self.module, self.function
            if module is None or function is None or function.at_fault or not self.is_pc:
                self._linked = self.verdict is Verdict.KEEPS
            else:
                has_frame = not module.is_frameless(self.vaddr)
                self._linked = has_frame and module.verdict_at(self.vaddr, True) is Verdict.KEEPS
        return self._linked

    @property
    def function_key(self) -> tuple[str, int]:
        """Returns the mapped path and the start of the function, which are the same in every process."""
        mapping, function = self.mapping, self.function
        return "" if mapping is None else mapping.path, self.vaddr if function is None else function.start

    @property
    def hidden(self) -> dict[tuple[str, int], HiddenFrames]:
        """Returns what `hidden_frames` has found under this return address."""
        if self._hidden is None:
            self._hidden = {}
        return self._hidden

    @property
    def cfi_fault(self) -> str:
        """Returns how the CFI here disagrees with the code, if it does.

        It is costly, so ask only where a walk went astray.
        """
        if self._cfi_fault is None:
            module = self.module
            self._cfi_fault = "" if module is None or self.from_code else module.cfi_fault_at(self.inside)
        return self._cfi_fault

    @property
    def name(self) -> str:
        """Returns the raw symbol, or nothing if there is none."""
        if self._name is None:
            self._name = "" if self.module is None else self.module.name_at(self.inside)
        return self._name

    @property
    def is_startup(self) -> bool:
        """Returns whether it is the entry stub, or one of libc's frames outside `main` or the thread
        function.
        """
        if self._startup is None:
            step = self.place.step
            outermost = step is not None and step.is_outermost
            if self.runtime is not None:
                outermost = is_root(self.runtime, self.name)
            self._startup = outermost or (self.module is not None and self.module.is_startup(self.inside))
        return self._startup

    @property
    def is_generated(self) -> bool:
        """Returns whether it is in memory that no file backs, as the code of a JIT compiler is."""
        return self.runtime is not None

    def caller_at(self, address: int, locator: "Locator", sample: Sample) -> "Site":
        """Returns the site of a return address found in this frame.

        Few frames have many, so two are remembered.
        """
        caller = self._caller
        if caller is not None and address == self._caller_address:
            return caller
        other = self._other_caller
        if other is not None and address == self._other_caller_address:
            return other
        self._other_caller, self._other_caller_address = caller, self._caller_address
        self._caller, self._caller_address = locator.site(sample, address, False), address
        return self._caller

    def settle(self, module: Module, vaddr: int, layout: Layout | None) -> None:
        self.module = module
        self.in_vdso = module.is_vdso
        self.vaddr = vaddr
        self.place = module.info_at(vaddr, self.is_pc)
        self.is_stub = self.place.is_stub
        self.shortcut = Shortcut(self.place, layout)
        step = self.place.step
        if step is not None:
            self.is_signal_trampoline = step.signal_frame
            self.from_code = step.from_code

    def sframe_shortcut(self, layout: Layout) -> Shortcut:
        if self._sframe_shortcut is None:
            module = self.module
            place = self.place if module is None else module.sframe_info_at(self.inside)
            self._sframe_shortcut = Shortcut(place, layout)
        return self._sframe_shortcut


class SiteTable:
    """Holds the sites of one address space, by address as it was met."""

    def __init__(self, arch: Architecture | None, layout: Layout | None) -> None:
        self.arch = arch
        self.layout = layout
        self.pcs: dict[int, Site] = {}
        self.returns: dict[int, Site] = {}
        self.modules: dict[tuple[Mapping, str | None], Module | None] = {}  # Those that can run here.
        # By the path of a module and a symbol that it calls: the module that defines it, and where.
        self.definitions: dict[tuple[str, str], tuple[Mapping, Module, int]] = {}
        self._has_generated_code: bool | None = None

    def has_generated_code(self, sample: Sample) -> bool:
        if self._has_generated_code is None:
            self._has_generated_code = has_generated_code(sample.space)
        return self._has_generated_code


class Locator:
    def __init__(
        self,
        find_module: FindModule,
        on_new_site: Callable[[Site], None] | None = None,
        name_code: NameCode | None = None,
    ) -> None:
        self.modules: dict[MappedFile, Module | None] = {}  # Those that a stack passed through.
        self._found: dict[MappedFile, Module | None] = {}
        self._find_module = find_module
        self._on_new_site = on_new_site
        self._name_code = name_code
        self._layouts: dict[str, Layout | None] = {}
        self._tables: dict[AddressSpace, SiteTable] = {}
        self._runtimes: dict[int, Runtime] = {}  # By pid.
        self._count = 0
        self._sample: Sample | None = None
        self._table = SiteTable(None, None)

    def site(self, sample: Sample, address: int, is_pc: bool) -> Site:
        """Returns the site of an address. Any number will do for `address`: garbage has no mapping."""
        table = self.table(sample)
        known = table.pcs if is_pc else table.returns
        site = known.get(address)
        if site is None:
            clean = self.clean(sample, address)
            site = known.get(clean)
            if site is None:
                site = known[clean] = self._resolve(sample, clean, is_pc, table)
                if self._on_new_site is not None:
                    self._on_new_site(site)
            known[address] = site
            self._count += 1
        return site

    def clean(self, sample: Sample, address: int) -> int:
        """Returns `address` without a pointer-authentication signature or Thumb bit."""
        layout = self.table(sample).layout
        if layout is None:
            return address
        widths = layout.address_bits
        if not widths:
            return address - (address & layout.mode_bit)
        # A recording does not say how wide addresses are, but only one width leads into a mapping.
        for width in widths:
            if sample.space.find(address & (1 << width) - 1) is not None:
                return address & (1 << width) - 1
        return address & (1 << widths[0]) - 1

    def cleaned(self, sample: Sample, chain: list[int]) -> list[int]:
        layout = self.table(sample).layout
        if layout is None or not (layout.address_bits or layout.mode_bit):
            return chain
        return [self.clean(sample, address) for address in chain]

    def module(self, mapping: Mapping) -> Module | None:
        file = MappedFile(mapping.path, mapping.build_id)
        if file not in self.modules:
            self.modules[file] = self.look_up(mapping)
        return self.modules[file]

    def look_up(self, mapping: Mapping) -> Module | None:
        """Returns the module of a mapping that no stack need have passed through."""
        file = MappedFile(mapping.path, mapping.build_id)
        if file not in self._found:
            try:
                self._found[file] = self._find_module(mapping)
            except UnreadableInput:
                self._found[file] = None
        return self._found[file]

    def table(self, sample: Sample) -> SiteTable:
        if sample is self._sample:
            return self._table
        # Only between samples, so that the chains of one sample share their sites.
        if self._count > MAX_CACHED_SITES or len(self._tables) > MAX_CACHED_SPACES:
            self._tables.clear()
            self._runtimes.clear()
            self._count = 0
        table = self._tables.get(sample.space)
        if table is None or table.arch is not sample.arch:
            table = self._tables[sample.space] = SiteTable(sample.arch, self._layout(sample.arch))
        self._sample = sample
        self._table = table
        return table

    def _layout(self, arch: Architecture | None) -> Layout | None:
        if arch is None:
            return None
        if arch.name not in self._layouts:
            convention = convention_of(arch)
            self._layouts[arch.name] = None if convention is None else Layout(arch, convention)
        return self._layouts[arch.name]

    def _resolve(self, sample: Sample, address: int, is_pc: bool, table: SiteTable) -> Site:
        mapping = sample.space.find(address)
        if mapping is None and not is_pc:  # A call can be the last instruction of its mapping.
            mapping = sample.space.find(address - 1)
        site = Site(address, is_pc, mapping)
        if mapping is not None:
            module = self._module_in(table, mapping)
            if module is not None:
                offset = address - mapping.start + (0 if module.is_vdso else mapping.offset)
                vaddr = module.vaddr_of(offset, is_pc)
                if vaddr is not None:
                    site.settle(module, vaddr, table.layout)
                    return site
            site.shortcut = Shortcut(site.place, None)
            if is_generated(mapping.path):
                site.runtime = self._runtime(sample)
                if self._name_code is not None:
                    site._name = self._name_code(sample.pid, address if is_pc else address - 1)
        return site

    def _module_in(self, table: SiteTable, mapping: Mapping) -> Module | None:
        key = (mapping, mapping.build_id)  # A pipe can give the id later.
        if key not in table.modules:
            module = self.module(mapping)
            table.modules[key] = module if module is not None and module.runs_on(table.arch) else None
        return table.modules[key]

    def _runtime(self, sample: Sample) -> Runtime:
        if sample.pid not in self._runtimes:
            self._runtimes[sample.pid] = runtime_of(sample.space)
        return self._runtimes[sample.pid]
