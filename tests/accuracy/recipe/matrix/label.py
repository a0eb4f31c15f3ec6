"""Label the functions of an UNSTRIPPED matrix binary.  tests/accuracy/README.md has the rules."""

import collections
import re
import subprocess

CALL = {
    "x86_64": r"(\S+ )*callq? ",
    "i686": r"(\S+ )*calll? ",
    "aarch64": r"(bl|blr|blra\w+) ",
    "s390x": r"(brasl|bras|basr|bas) %r14,",
    "ppc64le": r"(bl |bctrl|blrl)",
    "riscv64": r"(jalr? ra,|c\.jalr )",
    "mipsel": r"(jalr|jal|bal)(\.hb)? ",
    "mips64": r"(jalr|jal|bal)(\.hb)? ",
    "armv7": r"blx?(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?(\.[wn])? ",
}
NOT_A_CALL = re.compile(r"<(__x86\.get_pc_thunk|_(save|rest)(gpr|fpr|vr))")
FP_REGISTER = {
    "x86_64": r"%[re]?bp",
    "i686": r"%e?bp",
    "aarch64": r"\b[xw]29\b",
    "riscv64": r"\bs0\b",
    "armv7": r"\bfp\b",
}


def run(*cmd):
    return subprocess.run(cmd, check=True, capture_output=True, text=True, errors="replace").stdout


def may_link(arch, insns):
    """A NECESSARY condition for a record or backchain: False proves there is none."""
    text = "\n".join(insns)
    if arch in ("x86_64", "i686"):
        return bool(re.search(r"^(mov %[re]sp|lea \S*\(%[re]sp\)),%[re]bp$", text, re.M))
    if arch == "aarch64":
        return bool(re.search(r"^(mov|add|sub) x29, sp", text, re.M))
    if arch == "s390x":
        return bool(re.search(r"^stg %r\d+,0\(%r15\)", text, re.M))
    if arch == "ppc64le":
        return bool(re.search(r"^stdux? r\d+,(-\d+\(r1\)|r1,)", text, re.M))
    if arch == "armv7":
        return bool(re.search(r"^sub fp, ip, #", text, re.M))
    if arch == "riscv64":
        tops = {int(x) for x in re.findall(r"^(?:addi|c\.addi4spn) s0,sp,(\d+)", text, re.M)}
        slots = {int(x) + 16 for x in re.findall(r"^(?:sd|c\.sdsp) s0,(\d+)\(sp\)", text, re.M)}
        return bool(tops & slots or (tops and "__riscv_save" in text))
    return False  # MIPS has no frame record


def uses_fp_as_data(arch, insns):
    """The register appears in something other than a save, a restore or a RISC-V leaf's short record."""
    if arch not in FP_REGISTER or arch == "armv7" or short_record(arch, insns):
        return False
    spill = r"(push|pop) %|(st|ld)[rp] .*\[sp|(c\.)?[sl]d(sp)? s0,\d+\(sp\)"
    return any(re.search(FP_REGISTER[arch], x) and not re.match(spill, x) for x in insns)


def short_record(arch, insns):
    """GCC's RISC-V leaf: s0 is set up, but fp-8 holds the old s0 and there is no ra slot."""
    text = "\n".join(insns)
    top = arch == "riscv64" and re.search(r"^(?:addi|c\.addi4spn) s0,sp,(\d+)", text, re.M)
    return bool(top and re.search(rf"^(sd|c\.sdsp) s0,{int(top[1]) - 8}\(sp\)", text, re.M))


def symbols(path, arch):
    found = {}
    for line in run("readelf", "-sW", path).split("'.symtab'")[1].splitlines():
        f = re.sub(r"\[[^]]*\](?= +(\d+|UND) )", "", line).split(None, 7)
        if len(f) == 8 and f[3] == "FUNC" and f[6].isdigit():
            start = int(f[1], 16) & ~(arch == "armv7")
            if start not in found or int(f[2], 0) > found[start][1]:
                found[start] = (f[7], int(f[2], 0))
    return found


def label(path, arch, objdump, flag_of, probe_output=""):
    """flag_of(name) -> (origin, flag); flag is None where the build options are not ours."""
    options = ["-M", "no-aliases"] if arch == "riscv64" else []
    code, section_end = [], set()
    for line in run(objdump, "-dz", "--no-show-raw-insn", *options, path).splitlines():
        m = re.match(r" *([0-9a-f]+):\t(.*)", line)
        if m:
            code.append((int(m[1], 16), " ".join(m[2].split())))
        elif line.startswith("Disassembly of section"):
            section_end.add(len(code))
    index = {a: i for i, (a, _) in enumerate(code)}
    syms = symbols(path, arch)
    frames = run("readelf", "-wN", "-wf", path).split("Contents of the .debug_frame")[0]
    fdes = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"FDE cie=\w+ pc=(\w+)\.\.(\w+)", frames)]
    call = re.compile(CALL[arch])
    funcs = []
    for start, (name, size) in sorted(syms.items()):
        if start not in index:
            continue
        i = j = index[start]
        while j < len(code) and (
            code[j][0] < start + size if size else j == i or (code[j][0] not in syms and j not in section_end)
        ):
            j += 1
        sites, pseudo = [], 0
        for n in range(i, j):
            addr, insn = code[n]
            if call.match(insn):
                target = re.search(r"[ ,]([0-9a-f]+) <", insn)
                inside = target and "#" not in insn and addr < int(target[1], 16) <= code[j - 1][0]
                if NOT_A_CALL.search(insn) or inside:
                    pseudo += 1
                else:
                    sites.append((addr, insn))
        funcs.append(
            {
                "name": name,
                "start": start,
                "size": size,
                "sites": sites,
                "pseudo": pseudo,
                "insns": [x for _, x in code[i:j]],
                "family": re.sub(r"\.cold$", "", name),
            }
        )
    families = collections.defaultdict(list)
    for f in funcs:
        families[f["family"]] += f["insns"]
    for f in funcs:  # clang -Oz can move part of a prologue into an outlined function
        for name in set(re.findall(r"<(OUTLINED_FUNCTION\w+)>", "\n".join(f["insns"]))):
            families[f["family"]] = families[f["family"]] + families[name]
    by_start = {f["start"]: f for f in funcs}
    seen = collections.defaultdict(dict)
    for line in set(probe_output.splitlines()):
        entry, ra, outcome = line.split()
        entry, ra = (int(x, 16) & ~(arch == "armv7") for x in (entry, ra))
        for f in funcs:
            if f["start"] < ra <= f["start"] + f["size"] and f["family"] == by_start[entry]["family"]:
                seen[f["start"]].setdefault(ra, set()).add(outcome)
    return [judge(f, arch, families[f["family"]], flag_of, seen[f["start"]], fdes) for f in funcs]


def judge(f, arch, insns, flag_of, seen, fdes):
    origin, flag = flag_of(f["name"])
    linkable = may_link(arch, insns)
    mentions = arch in FP_REGISTER and bool(re.search(FP_REGISTER[arch], "\n".join(insns)))
    mentions |= arch == "riscv64" and any("__riscv_save" in x for x in insns)
    raw = set().union(*seen.values())
    outcomes = {x.split(":")[0] for x in raw}
    detail = None
    if not f["sites"]:
        expect, basis = "leaf", "text"
        if (
            origin != "toolchain"
            and f["name"] == f["family"]
            and not linkable
            and uses_fp_as_data(arch, f["insns"])
        ):
            detail = "clobbers"
    elif f["name"].startswith("OUTLINED_") or all("<OUTLINED_" in x for _, x in f["sites"]):
        expect, basis = "either", "none"
    elif "breaks" in outcomes:
        expect, detail, basis = "lacks", "breaks", "run"
    elif "skips" in outcomes:
        expect, basis = "lacks", "run"
        if not mentions or len(seen) == len(f["sites"]):
            detail = "skips"
    elif outcomes:
        expect, basis = "keeps", "run"
    elif not linkable:
        expect, basis = "lacks", "text"
        if arch == "s390x":
            detail = "breaks"
        elif arch in FP_REGISTER and not mentions:
            detail = "skips"
    elif flag or (arch == "ppc64le" and origin == "source"):
        expect, basis = "keeps", "flag"
    else:
        expect, basis = "either", "none"
    out = {
        "name": f["name"],
        "start": f["start"],
        "size": f["size"],
        "origin": origin,
        "flag": flag,
        "calls": len(f["sites"]),
        "expect": expect,
        "detail": detail,
        "basis": basis,
        "call_sites": [a for a, _ in f["sites"]],
        "sites_run": len(seen),
        "fde": any(
            a <= f["start"] + 8 and f["start"] < b and a < f["start"] + max(f["size"], 1) for a, b in fdes
        ),
    }
    notes = [x.split(":")[1] + "-record" for x in sorted(raw) if ":" in x]
    notes += ["pseudo-call"] * bool(f["pseudo"]) + ["fragment"] * (f["name"] != f["family"])
    notes += ["only-stack-chk-fail"] * bool(
        f["sites"] and all("__stack_chk_fail" in x for _, x in f["sites"])
    )
    notes += ["short-record"] * (not f["sites"] and short_record(arch, f["insns"]))
    notes += ["calls-outlined"] * any("<OUTLINED_FUNCTION" in x for _, x in f["sites"])
    notes += ["calls-morestack"] * any("<runtime.morestack" in x for _, x in f["sites"])
    if notes:
        out["notes"] = notes
    return out
