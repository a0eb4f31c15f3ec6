"""Registers, signal frames and PLT entries of x86_64 and i686."""

from functools import partial

from unwind_audit.unwind.arch.x86.frames_epilogue import ENDBR, Epilogue, follows_call
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.tables.cfi import RegisterRule
from unwind_audit.unwind.tables.cfi_program import OFFSET
from unwind_audit.unwind.tables.step import Step
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes

_PLT_ENTRY_SIZE = 16


def convention(arch: Architecture) -> Convention:
    return _x86_64() if arch.word_size == 8 else _i686()


def _x86_64() -> Convention:
    # struct rt_sigframe in arch/x86/include/asm/sigframe.h, once its return address is popped. sp points at
    # the ucontext: r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip from offset 40.
    saved = (*range(8, 16), 5, 4, 6, 3, 1, 0, 2, 7)
    step = signal_step(sp=7, pc_at=168, registers_at=40, columns=saved, stride=8)
    return Convention(
        dict(enumerate((0, 3, 2, 1, 4, 5, 6, 7, *range(16, 24)))),
        pc_index=8,
        sp=7,
        fp=6,
        return_column=16,
        pc_column=16,
        pops_silently=True,
        trampolines=(Trampoline(bytes.fromhex("48c7c00f000000 0f05"), {0: step, 7: step}),),  # rt_sigreturn
        fiber_exit=rb"(\xf3\x0f\x1e\xfa)?\x48\x89\xdc(\x48\x8b\x3c\x24|\x5f)\x48\x85\xff",  # mov %rbx,%rsp
        startup_code=rb"[\xb8-\xbf]\x3c\0\0\0.{0,24}\x0f\x05\xeb|\xff[\xd0-\xd7]\x89\xc7\xe8....\Z",
        decoder=_decoder(Epilogue(8, (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16)), 16), 3, 6, 12, 13, 14, 15),
        stub_step=partial(_stub_step, sp=7, pc=16, word_size=8),
    )


def _i686() -> Convention:
    def step(context: int) -> Step:
        # struct sigcontext_32 in arch/x86/include/uapi/asm/sigcontext.h has four segment registers, then edi,
        # esi, ebp, esp, ebx, edx, ecx and eax.
        saved = range(7, -1, -1)
        return signal_step(sp=4, pc_at=context + 56, registers_at=context + 16, columns=saved, stride=4)

    return Convention(
        dict(enumerate((0, 2, 3, 1, 7, 6, 4, 5))),
        pc_index=8,
        sp=4,
        fp=5,
        return_column=8,
        pc_column=8,
        pops_silently=True,
        trampolines=(
            Trampoline(bytes.fromhex("58 b877000000 cd80"), {0: step(4), 1: step(0), 6: step(0)}),
            Trampoline(bytes.fromhex("b8ad000000 cd80"), {0: step(160), 5: step(160)}),  # rt_sigreturn
        ),
        startup_code=rb"[\xb8-\xbf]\x01\0\0\0.{0,24}(\xcd\x80|\x65\xff\x15\x10\0\0\0)\xeb[\xe0-\xff]",
        decoder=_decoder(Epilogue(4, tuple(range(8)), 8), 3, 5, 6, 7),
        stub_step=partial(_stub_step, sp=4, pc=8, word_size=4),
    )


def _decoder(epilogue: Epilogue, *callee_saved: int) -> Decoder:
    return Decoder(epilogue.execute, follows_call, frozenset(callee_saved), tables_are_exact=True)


def _stub_step(code: ExecutableBytes, vaddr: int, offset: int, *, sp: int, pc: int, word_size: int) -> Step:
    """Returns the step for an address in the PLT.

    GNU ld describes its PLT, but lld and mold do not. A lazy entry pushes a word, the header another.
    """
    entry = code.read(vaddr - offset % _PLT_ENTRY_SIZE, _PLT_ENTRY_SIZE)
    first = 4 if entry.startswith(ENDBR) else 0
    position = offset % _PLT_ENTRY_SIZE
    if entry[first : first + 2] in (b"\xff\x35", b"\xff\xb3"):  # push GOT+word
        pushed = 2 if position > first else 1
    else:  # push $index, after either endbr or a jump through the GOT
        push = first or 6
        pushed = int(entry[push] == 0x68 and position > push)
    step = Step(sp, word_size * (1 + pushed), pc, {pc: RegisterRule(OFFSET, -word_size, b"")})
    step.from_code = True
    return step
