"""Compiles, probes, labels and strips one library, in the current directory."""

import hashlib
import json
import os
import re
import subprocess
from pathlib import Path

from label import label, run
from targets import COMMON, FP, TARGETS, UNITS

PROBE = Path(__file__).resolve().with_name("probe.c")


def sh(cmd, **kw):
    p = subprocess.run(cmd, shell=True, capture_output=True, text=True, **kw)
    if p.returncode:
        raise RuntimeError(f"{cmd}: exit {p.returncode}: {(p.stderr or p.stdout)[-400:]}")
    return p.stdout


def probe(target, lib):
    arch, triple, qemu = TARGETS[target][:3]
    if arch.startswith("mips"):
        return ""
    if not os.path.exists(f"probe-{arch}"):
        extra = {"s390x": "-mbackchain", "armv7": "-marm -mapcs-frame"}.get(arch, "")
        sh(f"{triple}-gcc -w -O0 -rdynamic {FP} {extra} {PROBE} -o probe-{arch} -ldl")
    cpu = {
        "aarch64": "-cpu max,pauth-impdef=on",
        "riscv64": "-cpu rv64,zba=true,zbb=true,zbs=true",
        "ppc64le": "-cpu power10",
    }.get(arch, "")
    emulator = (
        f"qemu-{qemu}-static {cpu} -L /usr/{triple} -E LD_LIBRARY_PATH=/usr/{triple}/lib" if qemu else ""
    )
    return sh(f"{emulator} ./probe-{arch} ./{lib}", timeout=120)


def emit(out, name, target, meta, flag_of, observed, strip):
    arch, triple = TARGETS[target][:2]
    full, dest = f"full/{name}.so", out / target / name
    funcs = label(full, arch, f"{triple}-objdump", flag_of, observed)
    dest.mkdir(parents=True, exist_ok=True)
    binary = dest / "lib.so"
    sh(f"{triple}-strip --strip-all -R .comment {strip} -o {binary} {full}")
    sections = re.findall(r"\] (\.\S+) +\S+ +\w+ \w+ (\w+)", run("readelf", "-SW", str(binary)))
    tables = [".eh_frame", ".eh_frame_hdr", ".debug_frame", ".sframe", ".ARM.exidx"]
    head = dict(
        file=binary.name,
        sha256=hashlib.sha256(binary.read_bytes()).hexdigest(),
        arch=arch,
        target=target,
        **meta,
        kernel_walker=not arch.startswith("mips"),
        ran=bool(observed),
        tables={n: int(s, 16) for n, s in sections if n in tables},
    )
    rows = ",\n".join(json.dumps(f, separators=(",", ":")) for f in funcs)
    (dest / "truth.json").write_text(json.dumps(head, indent=1)[:-2] + f',\n "functions": [\n{rows}\n]}}\n')


def library(
    target,
    cc,
    mode,
    opt="-O2",
    tag="",
    extra="",
    link="",
    units=UNITS,
    strip="",
    on=None,
    off=None,
):
    """The library's name, and a function that builds it into a folder.

    `mode` is on, off, mixed (the last unit is off) or default (no flag either way).
    """
    name = "-".join(x for x in (target, cc, opt[1:], tag, mode) if x)

    def build(out):
        _arch, triple, _, options, flag_on, flag_off = TARGETS[target]
        cxx = units[0].endswith(".cc")
        driver = (
            f"{triple}-{'g++' if cxx else 'gcc'}"
            if cc == "gcc"
            else f"clang{'++' * cxx}-19 --target={triple}"
        )
        objects, owner, recorded = [], {}, {}
        for u in units:
            flag = mode == "on" or (mode == "mixed" and u not in units[-1:])
            choice = "" if mode == "default" else (on or flag_on) if flag else (off or flag_off)
            flags = " ".join(f"{opt} {COMMON} {options} {choice} {extra}".split())
            obj = "obj/" + hashlib.sha1(f"{driver}{flags}{u}".encode()).hexdigest()[:16] + ".o"
            if not os.path.exists(obj):
                sh(f"{driver} {flags} -ffile-prefix-map={os.getcwd()}=. -c src/{u} -o {obj}")
            objects.append(obj)
            recorded[u] = flags
            for line in run(
                "llvm-nm-19" if cc == "clang" else f"{triple}-gcc-nm", "--defined-only", obj
            ).splitlines():
                owner.setdefault(line.split()[-1].split(".")[0], set()).add(flag)
        linker = "--ld-path=/usr/bin/ld.lld-19" if cc == "clang" else ""
        inputs = f"{linker} -Wl,--build-id,-z,relro,-z,now {' '.join(objects)} {link}"
        sh(f"{driver} -shared {opt} -w {options} {inputs} -o full/{name}.so")

        def flag_of(symbol):
            flags = owner.get(symbol.split(".")[0])
            if not flags and re.match(r"u\d_", symbol):  # file-local names are absent from LTO objects
                flags = owner[symbol[:2] + "_table"]
            if not flags or symbol.startswith(("__x86.", "OUTLINED_", "__clang_call")):
                return "toolchain", None
            if units[0].endswith(".s"):
                return "assembly", None
            return "source", next(iter(flags)) if len(flags) == 1 else None

        meta = {
            "compiler": sh(f"{driver} --version").splitlines()[0],
            "linker": "lld" if linker else "bfd",
            "language": {"c": "c", "cc": "c++", "s": "assembly"}[units[0].split(".")[1]],
            "mode": mode,
            "units": recorded,
            "link": link,
        }
        emit(out, name, target, meta, flag_of, probe(target, f"full/{name}.so"), strip)

    return name, build
