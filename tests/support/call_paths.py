"""Call paths written out by hand, and small binaries to project them onto.

call_paths({"/usr/bin/app:main /usr/lib/libz.so.1:deflate": 100}) has 100 samples in deflate, called by main.
A frame is MODULE:FUNCTION or MODULE:FUNCTION:ROLE; the function may be empty. A path that begins with `...`
is cut short.
"""

import hashlib
import struct

from support import elfwriter
from support.elfwriter import ALLOC, Section
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.projection.paths import CallPath, CallPaths, PathFrame, PathModule, Role
from unwind_audit.unwind.verdicts.chain import Chain


def call_paths(stacks, *, chain=Chain.OFF, size=0):
    """`chain` and `size` hold for every module."""
    modules, frames, weights = {}, {}, {}

    def number(text):
        path, name, *role = text.split(":")
        usual = Role.LACKS if chain is Chain.OFF else Role.KEEPS
        frame = PathFrame(modules.setdefault(path, len(modules)), name, Role(role[0]) if role else usual)
        return frames.setdefault(frame, len(frames))

    for stack, samples in stacks.items():
        numbers = tuple(map(number, reversed(stack.removeprefix("...").split())))
        whole = not stack.startswith("...")
        weights[CallPath(numbers, whole, doubt=None if whole else Obstacle.SHORT_DUMP)] = samples
    recorded = tuple(PathModule(path, "0" * 40, chain, high=size) for path in modules)
    return CallPaths(sum(stacks.values()), recorded, tuple(frames), weights)


def binary(flagged, names, *, soname=None, needs=(), stripped=False, arch="s390x"):
    strings, entries = b"\0", [5, 0x30000]
    for tag, name in [*((1, name) for name in needs), *([(14, soname)] if soname else [])]:
        entries += [tag, len(strings)]
        strings += name.encode() + b"\0"
    entries += [0, 0] if soname else [0x6FFFFFFB, 0x08000000, 0, 0]
    table = struct.pack(f"{'>' if arch == 's390x' else '<'}{len(entries)}Q", *entries)
    sections = [Section(".names", strings, 0x30000, ALLOC), Section(".dynamic", table, 0x40000, ALLOC, 6)]
    functions = [(elfwriter.keeping if flagged else elfwriter.lacking)(arch, name) for name in names.split()]
    build_id = hashlib.sha256(repr((flagged, names, soname, needs)).encode()).hexdigest()[:40]
    symbols = None if stripped else ".symtab"
    return elfwriter.program(arch, functions, sections=sections, build_id=build_id, symbols=symbols)
