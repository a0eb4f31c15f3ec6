"""Assembly, some of it deceptive. `@x` stands for `.cfi_x`; a name ending in _nocfi gets no FDE."""

# ruff: noqa: E501 (a function of the matrix is one line)

X86_IN = "push %rbp;@def_cfa_offset 16;@offset 6,-16;"
X86_OUT = "pop %rbp;@def_cfa 7,8;ret"
A64_IN = "stp x29,x30,[sp,#-32]!;@def_cfa_offset 32;@offset 29,-32;@offset 30,-24;"
A64_OUT = "ldp x29,x30,[sp],#32;@def_cfa 31,0;@restore 29;@restore 30;ret"
Z_IN = "stmg %r14,%r15,112(%r15);@offset 14,-48;@offset 15,-40;"
Z_NEW = "aghi %r15,-160;@def_cfa_offset 320;"
Z_CALL = "brasl %r14,sink@PLT;"
Z_OUT = "lmg %r14,%r15,272(%r15);@def_cfa_offset 160;br %r14"
RV_IN = "addi sp,sp,-32;@def_cfa_offset 32;sd ra,24(sp);sd s0,16(sp);@offset 1,-8;@offset 8,-16;"
RV_OUT = "ld ra,24(sp);ld s0,16(sp);addi sp,sp,32;@def_cfa 2,0;ret"
PPC_TOC = "0: addis 2,12,.TOC.-0b@ha;addi 2,2,.TOC.-0b@l;.localentry NAME,.-NAME;"
PPC_IN = PPC_TOC + "mflr 0;std 0,16(1);@offset 65,16;"
PPC_OUT = "addi 1,1,32;@def_cfa_offset 0;ld 0,16(1);mtlr 0;blr"
ASM = {
    "x86_64": {
        "record": f"{X86_IN}mov %rsp,%rbp;@def_cfa_register 6;call sink@PLT;{X86_OUT}",
        "record_cfa_on_sp": f"{X86_IN}mov %rsp,%rbp;call sink@PLT;{X86_OUT}",
        "record_by_lea": "sub $24,%rsp;@def_cfa_offset 32;mov %rbp,16(%rsp);@offset 6,-16;lea 16(%rsp),%rbp;call sink@PLT;mov 16(%rsp),%rbp;add $24,%rsp;@def_cfa_offset 8;ret",
        "no_record": "sub $8,%rsp;@def_cfa_offset 16;call sink@PLT;add $8,%rsp;@def_cfa_offset 8;ret",
        "reuse": f"{X86_IN}mov %rdi,%rbp;call sink@PLT;{X86_OUT}",
        "cfa_on_fp_no_record": "push %rbx;@def_cfa_offset 16;@offset 3,-16;push %rbp;@def_cfa_offset 24;@offset 6,-24;mov %rsp,%rbp;@def_cfa_register 6;and $-16,%rsp;call sink@PLT;leave;@def_cfa 7,16;pop %rbx;@def_cfa_offset 8;ret",
        "record_then_reuse": f"{X86_IN}mov %rsp,%rbp;call sink@PLT;xor %ebp,%ebp;call sink@PLT;{X86_OUT}",
        "call_before_record": f"push %rax;@def_cfa_offset 16;call sink@PLT;pop %rax;@def_cfa_offset 8;{X86_IN}mov %rsp,%rbp;@def_cfa_register 6;call sink@PLT;{X86_OUT}",
        "leaf": "lea 1(%rdi),%rax;ret",
        "leaf_clobber": f"{X86_IN}mov %rdi,%rbp;lea 1(%rbp),%rax;{X86_OUT}",
    },
    "aarch64": {
        "record": f"{A64_IN}mov x29,sp;bl sink;{A64_OUT}",
        "no_record": f"{A64_IN}bl sink;{A64_OUT}",
        "reuse": f"{A64_IN}mov x29,x0;bl sink;{A64_OUT}",
        "wrong_offset": f"{A64_IN}add x29,sp,#16;bl sink;{A64_OUT}",
        "record_then_reuse": f"{A64_IN}mov x29,sp;bl sink;mov x29,#0;bl sink;{A64_OUT}",
        "call_before_record": f"{A64_IN}bl sink;mov x29,sp;bl sink;{A64_OUT}",
        "leaf": "add x0,x0,#1;ret",
        "leaf_clobber": f"{A64_IN}add x29,x0,#1;mov x0,x29;{A64_OUT}",
    },
    "s390x": {
        "record": f"{Z_IN}lgr %r1,%r15;{Z_NEW}stg %r1,0(%r15);{Z_CALL}{Z_OUT}",
        "record_by_la": f"{Z_IN}{Z_NEW}la %r1,160(%r15);stg %r1,0(%r15);{Z_CALL}{Z_OUT}",
        "no_record": f"{Z_IN}{Z_NEW}{Z_CALL}{Z_OUT}",
        "zero_chain": f"{Z_IN}{Z_NEW}xc 0(8,%r15),0(%r15);{Z_CALL}{Z_OUT}",
        "wrong_value": f"{Z_IN}{Z_NEW}stg %r2,0(%r15);{Z_CALL}{Z_OUT}",
        "call_before_record": f"{Z_IN}{Z_NEW}{Z_CALL}la %r1,160(%r15);stg %r1,0(%r15);{Z_CALL}{Z_OUT}",
        "leaf": "aghi %r2,1;br %r14",
        "leaf_frame": f"{Z_IN}{Z_NEW}aghi %r2,1;{Z_OUT}",
    },
    "riscv64": {
        "record": f"{RV_IN}addi s0,sp,32;@def_cfa 8,0;call sink@plt;{RV_OUT}",
        "record_cfa_on_sp": f"{RV_IN}addi s0,sp,32;call sink@plt;{RV_OUT}",
        "no_record": f"{RV_IN}call sink@plt;{RV_OUT}",
        "reuse": f"{RV_IN}mv s0,a0;call sink@plt;{RV_OUT}",
        "cfa_on_fp_no_record": f"{RV_IN}mv s0,sp;@def_cfa 8,32;call sink@plt;{RV_OUT}",
        "leaf": "addi a0,a0,1;ret",
        "leaf_clobber": f"{RV_IN}addi s0,a0,1;mv a0,s0;{RV_OUT}",
    },
    "ppc64le": {
        "record": f"{PPC_IN}stdu 1,-32(1);@def_cfa_offset 32;bl sink;nop;{PPC_OUT}",
        "no_record": f"{PPC_IN}addi 1,1,-32;@def_cfa_offset 32;bl sink;nop;{PPC_OUT}",
        "leaf": "addi 3,3,1;blr",
    },
}


def asm_unit(arch):
    funcs = dict(ASM[arch])
    funcs.update({n + "_nocfi": funcs[n] for n in ("record", "no_record", "reuse", "leaf") if n in funcs})
    out = [".abiversion 2"] * (arch == "ppc64le") + [".text"]
    for n, body in funcs.items():
        name, cfi = "u0_asm_" + n, not n.endswith("_nocfi")
        lines = ["@startproc", *body.replace("NAME", name).split(";"), "@endproc"]
        out += [".balign 16", f".globl {name}", f".type {name},@function", name + ":"]
        out += ["\t" + (".cfi_" + x[1:] if x[0] == "@" else x) for x in lines if cfi or x[0] != "@"]
        out.append(f".size {name},.-{name}")
    out += [".data", ".balign 8", ".globl u0_table", ".type u0_table,@object", "u0_table:"]
    out += [f"\t.quad u0_asm_{n}" for n in funcs] + ["\t.quad 0", '.section .note.GNU-stack,"",@progbits']
    return "\n".join(out) + "\n"
