"""Assembles one function with its CFI directives, for any architecture that CFI is verified on."""

import subprocess
from typing import NamedTuple

from support import needs
from support.elfwriter import load


class Dialect(NamedTuple):
    """Pieces of assembly. `save` and `save_frame` use the 32 bytes that `grow` makes room for."""

    grow: str
    shrink: str
    save: str  # The return address, with its directive.
    restore: str
    save_frame: str  # The frame register, without one.
    frame_rule: str
    use_frame: str
    call: str
    work: str
    branch: str  # Conditional; its target follows.
    jump: str
    leave: str


_PPC64 = Dialect(
    "stdu 1,-32(1)",
    "addi 1,1,32",
    "mflr 0; std 0,48(1); .cfi_offset lr,16",
    "ld 0,48(1); mtlr 0; .cfi_restore lr",
    "std 31,24(1)",
    ".cfi_offset 31,-8",
    "li 31,1",
    "bctrl",
    "addi 3,3,1",
    "bne",
    "b",
    "blr",
)
DIALECTS = {
    "x86_64": Dialect(
        "sub $32,%rsp",
        "add $32,%rsp",
        "",
        "",
        "mov %rbp,24(%rsp)",
        ".cfi_offset rbp,-16",
        "xor %ebp,%ebp",
        "call *%rax",
        "inc %ecx",
        "jne",
        "jmp",
        "ret",
    ),
    "i686": Dialect(
        "sub $32,%esp",
        "add $32,%esp",
        "",
        "",
        "mov %ebp,28(%esp)",
        ".cfi_offset ebp,-8",
        "xor %ebp,%ebp",
        "call *%eax",
        "inc %ecx",
        "jne",
        "jmp",
        "ret",
    ),
    "aarch64": Dialect(
        "sub sp,sp,32",
        "add sp,sp,32",
        "str x30,[sp,24]; .cfi_offset x30,-8",
        "ldr x30,[sp,24]; .cfi_restore x30",
        "str x29,[sp,16]",
        ".cfi_offset x29,-16",
        "mov x29,1",
        "blr x1",
        "add x0,x0,1",
        "b.ne",
        "b",
        "ret",
    ),
    "s390x": Dialect(
        "aghi %r15,-32",
        "aghi %r15,32",
        "stg %r14,144(%r15); .cfi_offset %r14,-48",
        "lg %r14,144(%r15); .cfi_restore %r14",
        "stg %r11,120(%r15)",
        ".cfi_offset %r11,-72",
        "lghi %r11,1",
        "basr %r14,%r1",
        "aghi %r2,1",
        "jne",
        "j",
        "br %r14",
    ),
    "riscv64": Dialect(
        "addi sp,sp,-32",
        "addi sp,sp,32",
        "sd ra,24(sp); .cfi_offset ra,-8",
        "ld ra,24(sp); .cfi_restore ra",
        "sd s0,16(sp)",
        ".cfi_offset s0,-16",
        "li s0,1",
        "jalr a1",
        "addi a0,a0,1",
        "bnez a0,",
        "j",
        "ret",
    ),
    "powerpc64le": _PPC64,
    "powerpc64": _PPC64,
}
_CFA_AT_ENTRY = {"x86_64": 8, "i686": 4, "s390x": 160}


def assembled(arch, **functions):
    """An object file's bytes. In a function's text, `{grow}` and the like stand for the dialect's pieces."""
    cfa = _CFA_AT_ENTRY.get(arch, 0)
    rows = {"grown": f".cfi_def_cfa_offset {cfa + 32}", "shrunk": f".cfi_def_cfa_offset {cfa}"}
    pieces = DIALECTS[arch]._asdict() | rows
    source = "".join(
        f".globl {name}; .type {name},@function; {name}: .cfi_startproc\n{body.format(**pieces)}\n"
        f".cfi_endproc; .size {name},.-{name}\n"
        for name, body in functions.items()
    )
    command = [needs.tool("clang"), f"--target={arch}-linux-gnu", "-c", "-xassembler", "-", "-o-"]
    return subprocess.run(command, input=source.encode(), stdout=subprocess.PIPE, check=True).stdout


def assembled_elf(arch, **functions):
    return load(assembled(arch, **functions))
