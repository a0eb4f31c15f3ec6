"""A stand-in for QEMU, and packages that are enough for a guest that never really boots."""

import base64
import os
import struct
from pathlib import Path

from support.elfwriter import ALLOC, Section, keeping, program
from support.process import Process
from support.rpmwriter import Symlink, deb_bytes, write_rpm
from unwind_audit.auditor.inputs.archives import cpio
from unwind_audit.auditor.inputs.archives.member import File, HardLink, SymbolicLink
from unwind_audit.auditor.inputs.archives.stream import Stream

TOOLS = ("base64", "cp", "dd", "ln", "mkdir", "mount", "mv", "rm", "sleep", "tail")
SYSTEM = {
    "shell": {"/bin/dash": b"dash", "/bin/sh": Symlink("dash")},
    "tools": {f"/usr/bin/{name}": name.encode() for name in TOOLS},
    "profiler": {"/usr/bin/perf": b"perf"},
    "kernel-core": {"/lib/modules/6.19/vmlinuz": b"the kernel", "/lib/modules/6.19/ext4.ko": b"module"},
}


def deb(folder, name, files=None, **options):
    path = Path(folder, f"{name}_{options.get('version', '1')}.deb")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(deb_bytes(name, files or {}, **{"arch": "s390x", "compression": "none"} | options))


def rpm(folder, name, files=None, **options):
    write_rpm(folder, name, files, **{"arch": "s390x"} | options)


def write_system(folder, write=deb, without=()):
    for name, files in SYSTEM.items():
        if name not in without:
            write(folder, name, files)
    return folder


def linked_to(*sonames):
    """An s390x program that needs these libraries."""
    strings = "\0".join(["", *sonames, ""]).encode()
    needed = [value for name in sonames for value in (1, strings.index(name.encode()))]
    dynamic = struct.pack(f">{len(needed) + 4}Q", 5, 0x30000, *needed, 0, 0)
    sections = [
        Section(".dynstr", strings, 0x30000, ALLOC, 3),
        Section(".dynamic", dynamic, 0x40000, ALLOC, 6),
    ]
    return program("s390x", [keeping("s390x")], sections=sections)


def recorded_process(kind="breaks"):
    """Thirty samples in /app alone, and ten through /libmid."""
    process = Process("s390x", release="6.19.0", app=["main", "work"], libmid=[f"mid:{kind}", "inner"])
    process.sample("_start", "main", "work", count=30)
    process.sample("_start", "main", "mid", "inner", count=10)
    return process


def console_of(process, instructions=1000):
    """What a guest writes when all goes well."""
    data = base64.encodebytes(process.perf.file()).decode()
    return (
        f"@guest step count\n@guest instructions {instructions}\n@guest step send\n"
        f"@guest file perf.data\n{data}@guest end\n@guest done\n"
    )


class FakeQemu:
    """Keeps what it was given, writes `console`, and then runs the shell command `then`."""

    def __init__(self, monkeypatch):
        self.folder = Path("qemu").absolute()
        self.folder.mkdir(0o700)  # Root's stand-in stays root, and so can write here.
        monkeypatch.setenv("PATH", f"{self.folder}:{os.environ['PATH']}")
        (self.folder / "version").write_text("QEMU emulator version 7.2.0")
        self.will(console_of(recorded_process()))

    def will(self, console, then=""):
        (self.folder / "console").write_bytes(console.replace("\n", "\r\n").encode(errors="surrogateescape"))
        script = self.folder / "qemu-system-s390x"
        script.write_text(f"""#!/bin/sh
[ "$1" = -version ] && exec cat {self.folder}/version
cd {self.folder}; echo $$ "$@" >>boots
while [ $# != 0 ]; do case $1 in -kernel|-initrd) cat "$2" >./$1;; esac; shift; done
cat console; {then}
""")
        script.chmod(0o755)

    @property
    def boots(self):
        """The pid and the arguments of each."""
        path = self.folder / "boots"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def kernel(self):
        return (self.folder / "-kernel").read_bytes()

    @property
    def initramfs(self):
        return (self.folder / "-initrd").read_bytes()

    @property
    def files(self):
        """By path: a file's bytes, a link's target, `as PATH` for a hard link, or None for what is empty."""

        def contents(member):
            if isinstance(member, File):
                return member.stream.read(member.size, "")
            if isinstance(member, HardLink):
                return f"as {member.same_as}"
            return member.target if isinstance(member, SymbolicLink) else None

        return {member.path: contents(member) for member in cpio.members(Stream([self.initramfs]), None)}
