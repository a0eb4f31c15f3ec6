"""Hand-built binaries with their debug files, and the shortest way from files to the rules' outcomes."""

import hashlib
import posixpath
import struct
import zlib

from support.elfwriter import CODE, TEXT, Section, keeping, program, write_elf
from support.rpmwriter import Symlink
from unwind_audit.auditor.audit.join import join
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.auditor.sources.local import walk
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.requirements import Requirements
from unwind_audit.rules.rule import Violation
from unwind_audit.unwind.architecture import named

DEBUG_RULES = (
    *("build-id", "build-id-link", "debug-layout", "debuginfo-empty", "debuginfo-mismatch"),
    *("debuginfo-missing", "debuglink", "dwz-missing", "unstripped"),
)


def id_of(seed):
    return hashlib.sha1(seed.encode()).hexdigest()


def _order(arch):
    return ">" if named(arch).big_endian else "<"


def dwarf(arch="x86_64"):
    """One compile unit, with only a name."""
    unit = struct.pack(_order(arch) + "HIB", 4, 0, named(arch).word_size) + b"\1a.c\0"
    info = struct.pack(_order(arch) + "I", len(unit)) + unit
    return [Section(".debug_info", info), Section(".debug_abbrev", b"\1\x11\0\3\x08\0\0\0")]


def debug_file(build_id, arch="x86_64", sections=None, dwz=None):
    """`dwz` is the path and build-id of its dwz file."""
    sections = dwarf(arch) if sections is None else sections
    link = [Section(".gnu_debugaltlink", dwz[0].encode() + b"\0" + bytes.fromhex(dwz[1]))] if dwz else []
    return write_elf(arch, [Section(".text", bytes(16), TEXT, CODE, 8), *sections, *link], build_id=build_id)


def dwz_file(build_id):
    return write_elf("x86_64", [Section(".debug_str", b"main\0")], type=1, build_id=build_id)


def binary(build_id, arch="x86_64", link=None, sections=()):
    """`link` is the name and the bytes of its debug file."""
    if link:
        name = link[0].encode() + bytes(4 - len(link[0]) % 4)
        crc = struct.pack(_order(arch) + "I", zlib.crc32(link[1]))
        sections = [*sections, Section(".gnu_debuglink", name + crc)]
    return program(arch, [keeping(arch)], symbols=None, sections=sections, build_id=build_id)


def id_path(build_id, root="/usr/lib/debug"):
    return f"{root}/.build-id/{build_id[:2]}/{build_id[2:]}"


def link_to(path, target):
    return {path: Symlink(posixpath.relpath(target, posixpath.dirname(path)))}


def fedora_split(path, *, seed="", arch="x86_64", release="1", **debug_options):
    """The files of a package and of its debuginfo, as rpm lays them out."""
    build_id = id_of(path + seed)
    debug_path = f"/usr/lib/debug{path}-1.0-{release}.{arch}.debug"
    debug = debug_file(build_id, arch, **debug_options)
    main = {path: binary(build_id, arch, (posixpath.basename(debug_path), debug))}
    main |= link_to(id_path(build_id, "/usr/lib"), path)
    debuginfo = {debug_path: debug} | link_to(id_path(build_id) + ".debug", debug_path)
    return main, debuginfo | link_to(id_path(build_id), id_path(build_id, "/usr/lib"))


def scan_all(*paths):
    listings = [walk(path, Selection()) for path in paths]
    assert not [problem for listing in listings for problem in listing.problems]
    return [ScanJob(ref).run() for listing in listings for ref in listing.refs]


def scan(path):
    (facts,) = scan_all(path)
    return facts


def outcomes(*paths, **requirements):
    """By the binary's file name, then by rule."""
    packages = scan_all(*paths)
    assert not [problem for package in packages for problem in package.problems]
    return {
        posixpath.basename(found.facts.path): {
            id: all_rules()[id].check(found, Requirements(**requirements))
            for id in (*DEBUG_RULES, "minidebuginfo")
        }
        for found in join(packages)
    }


def fired(*paths, **requirements):
    """By the binary's file name: the rules, other than the note on MiniDebugInfo, that it violates."""
    return {
        name: {id for id in DEBUG_RULES if isinstance(by_rule[id], Violation)}
        for name, by_rule in outcomes(*paths, **requirements).items()
    }
