import struct
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.elfwriter import ALLOC, CODE, TEXT, Section, keeping, lacking, program, write_elf
from support.rpmwriter import ar_bytes, write_rpm, write_tree
from support.splitdebug import binary, fedora_split, fired, id_of, scan, scan_all
from unwind_audit.auditor.inputs.archives import ar
from unwind_audit.unwind.elf.blob import BytesBlob
from unwind_audit.unwind.verdicts.chain import Thresholds, chain_of

CODE_SECTION = Section(".text", b"\x50\xff\xd0\x58\xc3", TEXT, CODE)
CONFIG = b"# Linux/x86 6.8.0 Kernel Configuration\nCONFIG_X86_64=y\nCONFIG_FRAME_POINTER=y\n"


def elf(*sections, **options):
    return write_elf("x86_64", [CODE_SECTION, *sections], **options)


def obj(function):
    return program("x86_64", [function("x86_64")], table=None, type=1)


def chain(found):
    return chain_of(found.code.tally, Thresholds())


NOT_FOR_PROCESSES = {
    "/usr/lib/bpf/probe": elf(machine=247),
    "/usr/lib64/kernels.hsaco": elf(machine=224),
    "/usr/lib64/guile/boot-9.go": elf()[:7] + b"\xff" + elf()[8:],
    "/usr/lib/firmware/qcom/modem.mdt": elf()[:70],
    "/usr/share/qemu/s390-ccw.img": write_elf("s390x", [CODE_SECTION], type=2),
    "/usr/lib64/dsp.elf": elf(machine=94, type=2),
    "/usr/lib/modules/6.8/vmlinux": elf(Section(".init.text"), Section("__ksymtab"), type=2),
    "/usr/lib/modules/6.8/ext4.ko": elf(Section(".modinfo"), type=1),
    "/usr/lib64/crt1.o": elf(type=1),
    "/usr/share/tests/core": elf(type=4),
    "/usr/lib64/libc.so": b"/* GNU ld script */\nGROUP ( libc.so.6 )\n",
    "/usr/lib/golang/fmt.a": b"!<arch>\n__.PKGDEF       0",
    "/usr/lib64/libempty.a": b"!<arch>\n",
    "/usr/lib64/mingw/libz.a": ar_bytes([("z.o/", b"\x64\x86COFF")]),
}


@pytest.mark.parametrize("write", [write_tree, lambda folder, files: write_rpm(folder, "odd", files)])
def test_what_no_process_runs_is_neither_judged_nor_a_problem(write):
    packages = scan_all(write("in", NOT_FOR_PROCESSES))
    assert [(p.binaries, p.debug_files, p.problems) for p in packages] == [((), (), ())] * len(packages)
    assert "code for BPF" in {skipped.reason for p in packages for skipped in p.skipped}


def test_static_program_for_the_packages_machine_is_no_firmware():
    assert len(scan(write_rpm(".", "p", {"/usr/bin/init": elf(type=2)})).binaries) == 1


def test_library_without_functions_raises_no_alarm_even_beside_debuginfo():
    main, debuginfo = fedora_split("/usr/bin/a")
    data_only = write_elf("x86_64", [Section(".rodata", b"data", TEXT, ALLOC)])
    write_rpm("in", "a", main | {"/usr/lib64/libdata.so": data_only})
    write_rpm("in", "a-debuginfo", debuginfo, source="a")
    assert fired("in") == {"a": set(), "libdata.so": set()}


def test_i386_library_in_an_x86_64_package_is_judged_as_i386():
    facts = scan(write_rpm(".", "p-32bit", {"/usr/lib/libp.so": binary(id_of("p"), "i686")}))
    assert (facts.arch, facts.binaries[0].arch, chain(facts.binaries[0])) == ("x86_64", "i686", "on")


def test_dynamic_section_gives_kind_soname_and_needs():
    strings = Section(".dynstr", b"\0libc.so.6\0liba.so.1\0", 0x3000, ALLOC, 3)
    interpreter = Section(".interp", b"/lib/ld.so\0", 0x5000, ALLOC)

    def dynamic(*entries):
        return Section(
            ".dynamic",
            struct.pack(f"<{len(entries) + 6}Q", 5, 0x3000, 1, 1, *entries, 0, 0),
            0x4000,
            ALLOC,
            6,
        )

    files = {"/a": elf(strings, dynamic(), interpreter), "/b": elf(strings, dynamic(14, 11), interpreter)}
    assert [
        (b.kind, b.soname, b.needed, b.interpreter) for b in scan(write_rpm(".", "p", files)).binaries
    ] == [
        ("program", None, ("libc.so.6",), "/lib/ld.so"),
        ("library", "liba.so.1", ("libc.so.6",), "/lib/ld.so"),
    ]


@pytest.mark.parametrize("path", ["/boot/config-6.8.0-1", "/usr/lib/modules/6.8.0-1/config"])
def test_kernel_config_is_read_from_packages_and_trees(path):
    for source in (write_rpm(".", "kernel-core", {path: CONFIG}), write_tree("tree", {path: CONFIG})):
        assert [(k.arch, k.release) for k in scan(source).kernels] == [("x86_64", "6.8.0-1")]


def test_long_member_names_of_both_dialects():
    gnu = ar_bytes([("/", b"index"), ("//", b"a_very_long_object_name.o/\n"), ("/0", b"odd"), ("b.o/", b"b")])
    bsd = ar_bytes(
        [("#1/12", b"__.SYMDEF\0\0\0x"), ("#1/28", b"a_very_long_object_name.o\0\0\0odd"), ("b.o", b"b")]
    )
    for archive in (gnu, bsd):
        found = [(name, blob.read(0, blob.size)) for name, blob in ar.members(BytesBlob(archive))]
        assert found == [("a_very_long_object_name.o", b"odd"), ("b.o", b"b")]


def archive_of(members):
    (found,) = scan(write_rpm(".", "p-static", {"/usr/lib64/libp.a": ar_bytes(members)})).binaries
    return found


def test_static_archive_is_judged_by_its_members():
    found = archive_of([("good.o/", obj(keeping)), ("bad.o/", obj(lacking))])
    assert (found.kind, found.arch, found.code.tally.keeps, found.code.tally.lacking) == (
        "static-archive",
        "x86_64",
        1,
        1,
    )
    assert [culprit.source for culprit in found.code.culprits] == ["bad.o"]


@pytest.mark.parametrize(
    "bytecode", [b"BC\xc0\xde1234", write_elf("x86_64", [Section(".gnu.lto_main", b"x")], type=1)]
)
@pytest.mark.parametrize("others", [[], [("c.o/", obj(keeping))]])
def test_archive_mostly_of_lto_bytecode_is_unknown(bytecode, others):
    found = archive_of([("a.o/", bytecode), ("b.o/", bytecode), *others])
    assert chain(found) == "unknown"
    assert "LTO" in found.code.reason


def test_damaged_archive_names_its_member():
    files = {"/a.a": ar_bytes([("a.o/", obj(keeping)[:90])]), "/b.a": ar_bytes([("b.o/", obj(keeping))])[:-9]}
    first, second = scan(write_rpm(".", "p", files)).problems
    assert first.startswith("/a.a: member a.o: ")
    assert second.startswith("/b.a: the archive ends inside")


def test_archives_made_by_ar():
    Path("an_object_with_a_long_name.o").write_bytes(obj(keeping))
    for flags, name in (("rcS", "libfat.a"), ("rcST", "libthin.a")):
        subprocess.run([needs.tool("ar"), flags, name, "an_object_with_a_long_name.o"], check=True)
    assert chain(scan("libfat.a").binaries[0]) == "on"
    (thin,) = scan("libthin.a").binaries
    assert chain(thin) == "unknown"
    assert "thin archive" in thin.code.reason
