"""Which libraries the matrix has."""

from assembly_sources import ASM
from library import library
from targets import FP, MAIN, NO_TABLES, TARGETS, UNITS


def compilers(target):
    return ["gcc"] if target == "armv7_apcs" else ["gcc", "clang"]


def variants():
    one, both = {"units": UNITS[:1]}, ("on", "off")
    for t in TARGETS:
        for cc in compilers(t):
            for mode in ("on", "off", "mixed"):
                yield library(t, cc, mode)
    for t in ASM:
        yield library(t, "gcc", "default", tag="asm", units=[f"asm-{t}.s"])
    for cc in ("gcc", "clang"):
        for mode in both:
            yield library("x86_64", cc, mode, tag="cxx", units=["cxx.cc"])
            yield library("s390x", cc, mode, tag="packed", extra="-mpacked-stack -msoft-float", **one)
            yield library("riscv64", cc, mode, "-Os", "saverestore", "-msave-restore", **one)
        yield library("aarch64", cc, "default", **one)
        yield library("riscv64", cc, "default", **one)
        yield library("s390x", cc, "off", tag="fponly", off=FP, **one)
        yield library("s390x", cc, "on", tag="fpalso", on=f"{FP} -mbackchain", **one)
        yield library("x86_64", cc, "on", tag="omitleaf", on=f"{FP} -momit-leaf-frame-pointer", **one)
        for t in MAIN[:4]:
            yield library(t, cc, "default", "-O0", **one)
            yield library(t, cc, "mixed", "-Os", units=UNITS[:2])
        for t in ("x86_64", "s390x"):
            yield library(t, cc, "mixed", tag="lto", extra="-flto", link="-flto", units=UNITS[:2])
    yield library("ppc64le", "gcc", "default", "-Os", **one)
    yield library("aarch64", "clang", "on", "-Oz", "outlined", units=UNITS[:2])
    for t in ("aarch64", "s390x", "ppc64le"):
        yield library(t, "gcc", "on", tag="partition", extra="-freorder-blocks-and-partition", **one)
    for t in MAIN[:4]:
        yield library(
            t,
            "gcc",
            "mixed",
            tag="debugframe",
            extra=NO_TABLES + " -g",
            strip="--keep-section=.debug_frame",
            units=UNITS[:2],
        )
        yield library(t, "gcc", "on", tag="nohdr", link="-Wl,--no-eh-frame-hdr")
    for t in ("x86_64", "s390x"):
        yield library(t, "gcc", "on", tag="notables", extra=NO_TABLES, **one)
    for t in ("x86_64", "aarch64"):
        yield library(t, "gcc", "mixed", tag="sframe", extra="-Wa,--gsframe", units=UNITS[:2])
