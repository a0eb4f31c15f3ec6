"""Defines a function and its verdict."""

# Hot: compiled by mypyc.

from enum import StrEnum


class Verdict(StrEnum):
    KEEPS = "keeps"  # A record or back chain that the kernel can follow is in place at every call.
    SKIPS = "skips"  # It calls without one but leaves the register alone: the walker loses a caller.
    BREAKS = "breaks"  # It calls with the register reused or the slot unwritten.
    LEAF = "leaf"
    UNKNOWN = "unknown"


class Origin(StrEnum):
    COMPILED = "compiled"  # The packager's flags decide, as far as we can tell.
    UNDETERMINED = "undetermined"  # It may be assembly; DWARF would tell. The gate counts it as compiled.
    ASSEMBLY = "assembly"  # Known to be written by hand.
    TOOLCHAIN = "toolchain"  # crt code, stubs, Go's runtime.


class Quirk(StrEnum):
    """Says what a function has in place of a frame that the kernel can follow."""

    NONE = ""
    FRAME_POINTER_ONLY = "frame-pointer-only"  # s390x: r11 is set up, the back chain is not.
    PACKED_STACK = "packed-stack"  # s390x: the back chain is at 152(%r15).
    NOT_APCS = "not-apcs"  # Arm: a frame record of another layout.
    THUMB = "thumb"
    TAKES_REGISTER = "takes-frame-register"  # A leaf reuses it, or makes a frame without a back chain.


class FrameStyle(StrEnum):
    """Says who builds a frame in the way that a function's CFI describes."""

    ANYONE = "anyone"
    COMPILER = "compiler"
    ASSEMBLY = "assembly"


class Function:
    """Holds one function's place, verdict and origin. `start` is an ELF address without the Thumb bit."""

    def __init__(self, start: int, size: int, in_table: bool) -> None:
        self.start = start
        self.size = size
        self.in_table = in_table  # .eh_frame or .ARM.exidx describes it.
        self.verdict = Verdict.UNKNOWN
        self.origin = Origin.COMPILED
        self.origin_reason = ""  # What gives it away as assembly, or why it may be.
        self.quirk = Quirk.NONE
        self.reason = ""  # Why the verdict is `unknown`.
        self.call_site = 0  # The call that decided the verdict.
        self.thumb = False
        self.vouched = False  # It has no CFI, but a symbol or a call says that it is a function.
        self.is_go = False  # .gopclntab describes it.
        self.frame_style = FrameStyle.ANYONE  # Read only for a function at fault among others that keep.
        self.may_be_prebuilt = False  # Its name or its place may be that of the compiler's own libraries.
        self.shows_compiler = False  # It is at fault, and the code shows that a compiler made it so.
        self.parent: Function | None = None  # Of a cold fragment: the function whose frame it runs in.

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def lacks(self) -> bool:
        """Says whether it makes a call without a record or back chain in place."""
        return self.verdict is Verdict.SKIPS or self.verdict is Verdict.BREAKS

    @property
    def takes_register(self) -> bool:
        """Says whether it is a leaf, and the kernel's walk ends in the samples that are taken inside it."""
        return self.quirk is Quirk.TAKES_REGISTER

    @property
    def at_fault(self) -> bool:
        return self.lacks or self.takes_register

    @property
    def is_counted(self) -> bool:
        """Towards its binary's chain: it is not known to be beyond the packager's flags."""
        return self.origin is Origin.COMPILED or self.origin is Origin.UNDETERMINED
