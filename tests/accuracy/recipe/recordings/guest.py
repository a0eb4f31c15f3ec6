#!/usr/bin/env python3
"""usage: guest.py ARCH ROOT KERNEL WORKLOAD JOBS.sh RESULT_DIR [QEMU_CPU]

ROOT: unpacked Debian packages (linux-perf, busybox and their libraries); KERNEL: unpacked
linux-image package; WORKLOAD: build.sh output, becomes /opt/workload.  Boots the kernel
without a network, runs JOBS.sh after rec.sh, and unpacks the guest's /out into RESULT_DIR.
The guest's file tree is left in RESULT_DIR.root for truth.py."""

import glob
import lzma
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

arch, root, kern, workload, jobs, result = sys.argv[1:7]
here = os.path.dirname(os.path.abspath(__file__))
QEMU = {  # binary and machine, cpu, console, block device
    "x86_64": ("x86_64 -M q35", "Nehalem", "ttyS0", "virtio-blk-pci"),
    "s390x": ("s390x -M s390-ccw-virtio", "max", "ttysclp0", "virtio-blk-ccw"),
    "aarch64": ("aarch64 -M virt", "cortex-a72", "ttyAMA0", "virtio-blk-device"),
    "riscv64": ("riscv64 -M virt", "rv64", "ttyS0", "virtio-blk-device"),
    "armhf": ("arm -M virt", "cortex-a15", "ttyAMA0", "virtio-blk-device"),
    "ppc64le": ("ppc64 -M pseries,x-vof=on -vga none", "power9", "hvc0", "virtio-blk-pci"),
    "mipsel": ("mipsel -M malta -vga none", "24Kf", "ttyS0", "virtio-blk-pci"),
    "mips64el": ("mips64el -M malta -vga none", "MIPS64R2-generic", "ttyS0", "virtio-blk-pci"),
}
machine, cpu, console, blk = QEMU[arch]
cpu = (sys.argv[7:] or [cpu])[0]
fs = result + ".root"
for d in fs, result:
    shutil.rmtree(d, ignore_errors=True)
for d in [
    "usr/bin",
    "usr/sbin",
    "usr/lib",
    "usr/lib64",
    "proc",
    "sys",
    "dev",
    "tmp",
    "out",
    "root",
    "mod",
    "opt",
]:
    os.makedirs(f"{fs}/{d}")
for d in ["bin", "sbin", "lib", "lib64"]:
    os.symlink("usr/" + d, f"{fs}/{d}")
libs = {os.path.basename(p): p for d in ("lib", "usr/lib") for p in glob.glob(f"{root}/{d}/*-linux-*/*.so*")}


def install(path):
    real = os.path.realpath(path)
    if not real.startswith(os.path.realpath(root)):
        real = root + real
    rel = re.sub("^(?!usr/)", "usr/", os.path.relpath(real, os.path.realpath(root)))
    dest = f"{fs}/{rel}"
    os.makedirs(os.path.dirname(dest), exist_ok=True)
    alias = os.path.join(os.path.dirname(dest), os.path.basename(path))
    if alias != dest and not os.path.lexists(alias):
        os.symlink(os.path.basename(dest), alias)
    if not os.path.exists(dest):
        shutil.copy(real, dest)
        info = subprocess.run(["readelf", "-dlW", real], capture_output=True, text=True).stdout
        for lib in re.findall(r"NEEDED.*\[(.*)\]", info):
            install(libs[lib])
        for interp in re.findall(r"interpreter: (.*)\]", info):
            target = install(libs[os.path.basename(interp)])
            if not os.path.lexists(fs + interp):
                os.symlink(
                    os.path.relpath(f"{fs}/{target}", os.path.dirname(f"{fs}/usr{interp}")), fs + interp
                )
    return rel


for prog in ["perf", "busybox", "mawk", "gzip"]:
    install(next(p for p in (f"{root}/usr/bin/{prog}", f"{root}/bin/{prog}") if os.path.exists(p)))
install(libs["libgcc_s.so.1"])
shutil.copytree(workload, fs + "/opt/workload")
for p in glob.glob(kern + "/**/virtio*.ko*", recursive=True):
    if m := re.match(r"(virtio(_ring|_pci.*|_mmio|_blk)?\.ko)", os.path.basename(p)):
        module = Path(p).read_bytes()
        Path(fs, "mod", m[1]).write_bytes(lzma.decompress(module) if p.endswith("xz") else module)
shutil.copy(here + "/rec.sh", fs)
shutil.copy(jobs, fs + "/jobs.sh")
Path(fs, "init").write_text("""#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc; /bin/busybox --install -s
export PATH=/usr/bin:/usr/sbin HOME=/root
mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; hostname guest
for i in 1 2 3; do for m in /mod/*.ko; do insmod $m 2>/dev/null; done; done
echo 0 > /proc/sys/kernel/perf_cpu_time_max_percent
ls /dev/vda; OUT=/out; . /rec.sh
{ uname -srvm; perf version --build-options; } > /out/versions
$W/vdso > /out/vdso.so
. /jobs.sh
tar cf /dev/vda -C /out .; sync; echo @finished; sleep 100
""")
os.chmod(fs + "/init", 0o755)
subprocess.run(
    f"cd {fs} && find . | cpio --quiet -o -H newc > ../{os.path.basename(result)}.cpio",
    shell=True,
    check=True,
)
with open(result + ".disk", "wb") as disk:
    disk.truncate(400 << 20)
kernel = glob.glob(kern + "/boot/vmlinu*")[0]
sock = result + ".mon"
q = subprocess.Popen(
    [
        *f"qemu-system-{machine} -cpu {cpu} -m 1024 -nic none -display none -no-reboot -serial stdio "
        f"-monitor unix:{sock},server,nowait -kernel {kernel} -initrd {result}.cpio "
        f"-drive if=none,id=d,format=raw,file={result}.disk -device {blk},drive=d -append".split(),
        f"console={console} quiet panic=-1 cryptomgr.notests",
    ],
    stdin=subprocess.DEVNULL,
    stdout=subprocess.PIPE,
)
timer = threading.Timer(int(os.environ.get("LIMIT", 600)), q.kill)
timer.start()
mon = None
for line in q.stdout:
    line = line.decode(errors="replace").strip()
    # QEMU takes interrupts only between translated blocks.  One instruction per block lets
    # samples land anywhere, as on hardware: in the middle of prologues and epilogues too.
    if line in ("@begin", "@end"):
        if not mon:
            mon = socket.socket(socket.AF_UNIX)
            mon.connect(sock)
            threading.Thread(target=mon.makefile("rb").read, daemon=True).start()
        mon.sendall(b"singlestep on\n" if line == "@begin" else b"singlestep off\n")
    else:
        print(line, flush=True)
    if line == "@finished":
        q.terminate()
q.wait()
timer.cancel()
os.makedirs(result)
subprocess.run(["tar", "xf", result + ".disk", "-C", result])
for ext in ".disk", ".cpio":
    os.unlink(result + ext)
