"""Registers, signal frames and frame-building instructions of MIPS before release 6."""

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

_T9, _SP, _FP, _RA = 25, 29, 30, 31
_LI_V0, _SYSCALL = 0x24020000, 0x0000000C
_SPECIAL, _REGIMM, _J, _JAL, _COP1, _SPECIAL2, _SPECIAL3 = 0, 1, 2, 3, 0x11, 0x1C, 0x1F
_JR, _JALR = 8, 9
_ALWAYS = 0x1000  # The top half of `b`.


def convention(arch: Architecture) -> Convention:
    def trampoline(system_call: int, pc_at: int, registers_at: int) -> Trampoline:
        low = 4 if arch.big_endian and arch.word_size == 4 else 0  # A sigcontext has 64-bit slots.
        # struct sigcontext in arch/mips/include/uapi/asm/sigcontext.h: sc_pc and sc_regs.
        step = signal_step(
            _SP, pc_at=pc_at + low, registers_at=registers_at + low, columns=range(32), stride=8
        )
        return Trampoline(words(arch, _LI_V0 | system_call, _SYSCALL), {0: step, 4: step})

    return Convention(
        {n: n for n in range(1, 32)},
        pc_index=0,
        sp=_SP,
        fp=_FP,
        return_column=_RA,
        # sigreturn and rt_sigreturn of o32; rt_sigreturn of n64.
        trampolines=(trampoline(4119, 32, 40), trampoline(4193, 184, 192), trampoline(5211, 768, 192)),
        thread_exits=tuple(words(arch, _LI_V0 | number, _SYSCALL) for number in (4001, 5058, 6058)),
        decoder=Decoder(_execute, _follows_call, frozenset((*range(16, 24), _FP)), opens_frame=_opens_frame),
    )


def _is_call(word: int) -> bool:
    opcode = word >> 26
    if opcode == _SPECIAL:
        return word & 0x3F == _JALR and word >> 11 & 31 != 0
    return opcode == _JAL or (opcode == _REGIMM and word >> 16 & 0x1C == 0x10)  # bal and its conditional kin


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    return _is_call(code.u32(vaddr - 8))


def _opens_frame(code: ExecutableBytes, vaddr: int) -> bool:
    return not vaddr & 3 and code.u32(vaddr) & 0xBFFF8000 == 0x27BD8000  # addiu or daddiu sp, sp, -size


def _execute(machine: SymbolicMachine) -> None:
    """Executes one instruction. A branch runs together with its delay slot, where no sample can fall."""
    word = machine.code.u32(machine.pc)
    opcode, source = word >> 26, word >> 21 & 31
    slot = machine.pc + 4
    target = slot + 4 * signed(word, 16)
    is_jump = opcode == _SPECIAL and word & 0x3F in (_JR, _JALR)
    is_likely = 0x14 <= opcode <= 0x17 or (opcode == _REGIMM and word >> 16 & 0x1E == 2)
    if not (is_jump or is_likely or _REGIMM <= opcode <= 7 or (opcode, source) == (_COP1, 8)):
        machine.pc = slot
        _plain(machine, word)
        return
    machine.pc = slot + 4
    if is_likely:  # Its delay slot runs only if it is taken.
        machine.fork(machine.pc)
    _plain(machine, machine.code.u32(slot))
    if _is_call(word) and (opcode != _REGIMM or target != machine.pc):
        machine.called = True
    elif _is_call(word):  # Only to learn the pc.
        machine.clobber(_RA)
    elif is_jump and source in (_RA, _T9):
        machine.leave(_RA)
    elif is_jump:
        machine.halted = True
    elif opcode == _J:
        machine.pc = slot & ~0xFFFFFFF | 4 * (word & 0x3FFFFFF)
    elif is_likely or word >> 16 == _ALWAYS:
        machine.pc = target
    else:
        machine.fork(target)


def _plain(machine: SymbolicMachine, word: int) -> None:
    opcode, source, target, immediate = word >> 26, word >> 21 & 31, word >> 16 & 31, signed(word, 16)
    machine.set_constant(0, 0)
    if opcode == _SPECIAL:
        _special(machine, word & 0x3F, word >> 11 & 31, source, target)
    elif opcode in (0x08, 0x09, 0x18, 0x19):  # addi, addiu, daddi, daddiu
        machine.add(target, source, immediate)
    elif opcode == 0x0F:  # lui
        machine.set_constant(target, immediate << 16)
    elif opcode == 0x0D and (constant := machine.constant(source)) is not None:  # ori
        machine.set_constant(target, constant | word & 0xFFFF)
    elif opcode in (0x23, 0x37):  # lw, ld
        machine.load(target, source, immediate)
    elif opcode in (0x2B, 0x3F):  # sw, sd
        machine.store(target, source, immediate)
    elif opcode == _SPECIAL2 or (opcode == _SPECIAL3 and word & 0x3F in (0x20, 0x24)):  # mul, clz; seb, wsbh
        machine.clobber(word >> 11 & 31)
    elif 0x0A <= opcode <= 0x0E or 0x20 <= opcode <= 0x27 or opcode in (_SPECIAL3, 0x30, 0x34):
        machine.clobber(target)


def _special(machine: SymbolicMachine, function: int, target: int, first: int, second: int) -> None:
    if function in (0x20, 0x21, 0x2C, 0x2D) or (function == 0x25 and not second):  # add, move
        machine.add_register(target, first, second)
    elif function in (0x22, 0x23, 0x2E, 0x2F):  # sub
        machine.add_register(target, first, second, -1)
    elif function == 0x0D:  # break
        machine.halted = True
    elif function != _SYSCALL and not 0x30 <= function <= 0x36:  # Traps have a code in the target's place.
        machine.clobber(target)
