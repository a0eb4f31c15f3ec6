#!/usr/bin/env python3
"""A second unwinder for truth.py: gdb-multiarch, shown one sample at a time.

Run by python3 it is a remote-protocol stub on stdin/stdout that serves a sample's registers,
its stack dump and the read-only parts of the mapped files, and nothing else.  Run by gdb it
starts that stub and walks the frames.  $JOB names the pickle written by gdb_frames.py."""

import json
import os
import pickle
from pathlib import Path

JOB = os.environ["JOB"]
job = pickle.loads(Path(JOB).read_bytes())
try:
    import gdb
except ImportError:
    gdb = None


def walk():
    def run(c):
        return gdb.execute(c, to_string=True)

    for c in (
        "confirm off",
        "debuginfod enabled off",
        "debug-file-directory /nonexistent",
        "backtrace past-main on",
        "backtrace past-entry on",
        "osabi GNU/Linux",
        "heuristic-fence-post 0",
        "sysroot /nonexistent",
    ):
        run("set " + c)
    run("exec-file " + job["files"][0][0])
    if job["arch"] == "aarch64":  # describe the pointer-authentication masks, so gdb strips signatures

        def regs(bits, *names):
            return "".join(f'<reg name="{n}" bitsize="{bits}"/>' for n in names)

        with open(JOB + ".xml", "w") as f:
            f.write(
                '<target><architecture>aarch64</architecture><feature name="org.gnu.gdb.aarch64.core">'
                + regs(64, *(f"x{i}" for i in range(31)), "sp", "pc")
                + regs(32, "cpsr")
                + '</feature><feature name="org.gnu.gdb.aarch64.fpu">'
                + regs(128, *(f"v{i}" for i in range(32))).replace("/>", ' type="uint128"/>')
                + regs(32, "fpsr", "fpcr")
                + '</feature><feature name="org.gnu.gdb.aarch64.pauth">'
                + regs(64, "pauth_dmask", "pauth_cmask")
                + "</feature></target>"
            )
        run(f"set tdesc filename {f.name}")
    rows = [line.split() for line in run("maint print remote-registers").splitlines()[1:]]

    def mips(nr):
        return "pc" if nr == "37" else "r" + nr  # gdb leaves the raw MIPS registers unnamed

    layout = [
        (mips(r[1]) if r[0] == "''" else r[0], int(r[-2]), int(r[-1]), int(r[4]))
        for r in rows
        if len(r) >= 8 and r[-1].isdigit() and r[-2].isdigit() and int(r[4])
    ]
    Path(JOB + ".regs").write_text(json.dumps(layout))
    run("target remote | " + job["stub"])
    for path, bias in job["files"]:
        run(f"add-symbol-file {path} -o {bias}")
    result = []
    for i in range(len(job["samples"])):
        run(f"monitor {i}")
        run("maint flush register-cache")
        run("maint flush dcache")
        pcs, why = [], "limit"
        try:
            f = gdb.newest_frame()
            while len(pcs) < 127:
                if f.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                    pcs.append((f.pc() & job["mask"], f.type() == gdb.SIGTRAMP_FRAME))
                older = f.older()
                if older is None:
                    why = gdb.frame_stop_reason_string(f.unwind_stop_reason())
                    break
                f = older
        except gdb.error as e:
            why = str(e)
        result.append((pcs, why))
    Path(JOB + ".json").write_text(json.dumps(result))


def serve():
    layout = sorted(json.loads(Path(JOB + ".regs").read_text()), key=lambda r: r[2])
    regs, sp, stack = job["samples"][0]

    def reg(name, size):
        return (regs.get(name, 0) & (1 << 8 * size) - 1).to_bytes(size, job["endian"]).hex()

    buf = b""
    while True:
        while b"#" not in buf or len(buf) < buf.index(b"#") + 3:
            if not (more := os.read(0, 65536)):
                return
            buf += more
        end = buf.index(b"#")
        p, buf, reply = buf[buf.index(b"$") + 1 : end].decode("latin-1"), buf[end + 3 :], ""
        if p.startswith("qSupported"):
            reply = "PacketSize=fff0"
        elif p == "?":
            reply = "S05"
        elif p.startswith("qRcmd,"):
            (regs, sp, stack), reply = job["samples"][int(bytes.fromhex(p[6:]))], "OK"
        elif p == "g":
            reply = "".join(reg(n, size) for n, _, off, size in layout if off < 8)
        elif p[0] == "p":
            reply = next((reg(n, size) for n, nr, _, size in layout if nr == int(p[1:], 16)), "xx" * 4)
        elif p[0] == "m":
            addr, size = (int(x, 16) for x in p[1:].split(","))
            addr &= job["mask"]
            reply = next(
                (
                    b[addr - at : addr - at + size].hex()
                    for at, b in [(sp, stack)] + job["memory"]
                    if at <= addr < at + len(b)
                ),
                "E01",
            )
        elif p[0] in "HD":
            reply = "OK"
        os.write(1, b"+$%s#%02x" % (reply.encode(), sum(reply.encode()) & 255))
        if p[0] in "kD":
            return


walk() if gdb else serve()
