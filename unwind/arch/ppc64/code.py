"""Judges code for 64-bit Power, of either byte order.

r1   the back chain: the caller's r1, which `stdu` stores as it makes the frame
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.arch.ppc64.decoder import FP, SP, execute, is_call
from unwind_audit.unwind.elf.words import big_word, little_word
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verdicts.image import MILLICODE, Image
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import LOWEST_STACK, Machine

_LINK: Final = 32
_JUMP: Final = 0x48000000
_BCTR: Final = 0x4E800420
_BLR: Final = 0x4E800020
_MTCTR_R12: Final = 0x7D8903A6
_COPY_TO_R12: Final = 0x7C0C0378  # mr r12,rN
_STDU_R1: Final = 0xF821
_NOPS_BIG: Final = rb"\x60[\x00\x42]\x00\x00|\x7f\xe0\x00\x08"
_NOPS_LITTLE: Final = rb"\x00\x00[\x00\x42]\x60|\x08\x00\xe0\x7f"
# After a function: a zero word, then a version, a language and six bytes of flags.
_TRACEBACK: Final = (
    rb"\x00{5}(?!\x00\x00[\x00\x60])[\x00-\x0e][^\x42].{5}|\x00{8}[\x00\x80][\x00-\x20]\x00\x00|\x00{4}"
)
_LAST_LANGUAGE: Final = 0x0E
_LONGEST_MILLICODE: Final = 26
_ADDI_R1: Final = 0x3821
_LOAD_LINK: Final = 0xE8010010  # ld r0,16(r1)
_SAVE_LINK: Final = 0xF8010010  # std r0,16(r1)
_LOAD_STACK_LIMIT: Final = 0xE80D8FC0  # ld r0,-0x7040(r13)
_MILLICODE_WORDS: Final = [_LOAD_LINK, _SAVE_LINK, 0x7C0803A6]  # The last is mtlr r0.


class Ppc64(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, [f"r{n}" for n in range(32)] + ["lr", "held"], SP, SP, _LINK)
        self.big_endian = image.elf.big_endian
        self.padding = any_run_of((_NOPS_BIG if self.big_endian else _NOPS_LITTLE) + b"|" + _TRACEBACK)
        self.has_helpers = True
        self.abi_links = True
        self.frame_register = FP

    def dwarf_name(self, register: int) -> str:
        return "lr" if register == 65 else f"r{register}"

    def call_state(self, machine: Machine) -> int:
        # Probes store a copy of r1 from another register. Go stores its return address here.
        return KEEPS if machine.has_frame() and machine.at(machine.registers[SP]) > LOWEST_STACK else BREAKS

    def is_entered(self, machine: Machine) -> bool:
        return machine.has_frame()

    def _word(self, code: bytes, at: int) -> int:
        return big_word(code, at) if self.big_endian else little_word(code, at)

    def next_call(self, code: bytes, at: int, end: int) -> int:
        while at < end:
            word = self._word(code, at)
            if is_call(word):
                return at
            if not word and self._is_traceback(code, at):
                break
            at += 8 if word >> 26 == 1 else 4
        return -1

    def code_end(self, start: int, end: int) -> int:
        for vaddr in range(start, end, 4):
            at = vaddr - self.image.base
            if not self._word(self.image.code, at) and self._is_traceback(self.image.code, at):
                return vaddr
        return end

    def _is_traceback(self, code: bytes, at: int) -> bool:
        """Says whether a zero word begins a traceback table.

        For Power10, Clang also puts one after a tail call, and more code may follow.
        """
        before = self._word(code, at - 4) if at >= 4 else 0
        after_jump = before == _BCTR or before & 0xFC000003 == _JUMP
        return not after_jump or (code[at + 4] == 0 and code[at + 5] <= _LAST_LANGUAGE)

    def run_helper(self, machine: Machine, target: int) -> bool:
        return target == MILLICODE or self._is_millicode(target)

    def prologue_call_size(self, start: int, site: int) -> int:
        """Recognises the call of __morestack.

        With -fsplit-stack a function begins by reading the stack's limit, and may call __morestack.
        """
        code, at = self.image.code, site - self.image.base
        if site == start or self._word(code, at + 4) != _LOAD_LINK or self._word(code, at - 4) != _SAVE_LINK:
            return 0
        first = start - self.image.base
        return 4 if _LOAD_STACK_LIMIT in [self._word(code, first + offset) for offset in (0, 4, 8)] else 0

    def may_take_register(self, code: bytes, at: int, end: int, has_record: bool) -> bool:
        while at < end:
            word = self._word(code, at)
            if word >> 16 in (_ADDI_R1, _STDU_R1) or (word >> 26 == 31 and word >> 21 & 31 == 1):
                return True
            at += 4
        return False

    def is_runtime(self, functions: list[Function], index: int) -> bool:
        """Recognises millicode, and the stubs that the linker puts in .text, which soon jump through r12."""
        start = functions[index].start
        code = self.image.read(start, 4 * _LONGEST_MILLICODE)
        for at in range(0, len(code) - 3, 4):
            word = self._word(code, at)
            if word & 0xFC1F07FF == _COPY_TO_R12:
                return False  # A compiler's indirect jump: a stub loads or computes its target in r12.
            if word in (_MTCTR_R12, _BLR) or word >> 16 == _STDU_R1 or is_call(word):
                return word == _MTCTR_R12 or self._is_millicode(start)
        return False

    def _is_millicode(self, start: int) -> bool:
        """Recognises a routine that saves or restores registers.

        _savegpr0_N and its kin, which -Os calls, move one saved register after another and return.
        """
        code = self.image.read(start, 4 * _LONGEST_MILLICODE)
        for at in range(0, len(code) - 3, 4):
            word = self._word(code, at)
            if word == _BLR:
                return at > 0
            if not _moves_saved_register(word) and word not in _MILLICODE_WORDS[: 3 if at else 1]:
                break
        return False

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        return execute(machine, self._word(code, at), vaddr, _LINK)


def _moves_saved_register(word: int) -> bool:
    if word >> 26 in (50, 54, 58, 62):  # lfd, stfd, ld or std, below r1 or r12
        return word >> 16 & 31 in (1, 12) and word >> 21 & 31 >= 14 and word & 0x8000 != 0
    return word >> 8 == 0x3980FF or word & 0xFC1FFEFF == 0x7C0C00CE  # li r12,-N; lvx or stvx at r12,r0


def isa(image: Image) -> Isa:
    return Ppc64(image)
