import pickle

import pytest

from support.dwarfwriter import ASSEMBLY, FLAGGED, UNFLAGGED, Unit, dwarf
from support.elfwriter import CODE, TEXT, Section, keeping, lacking, program, write_elf
from support.rpmwriter import write_rpm
from unwind_audit.auditor.audit.join import join
from unwind_audit.auditor.audit.refine import refined, refinements
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.rules.checks.build_flags import check as build_flags
from unwind_audit.rules.requirements import Requirements
from unwind_audit.unwind.elf.file import ET_REL, SHT_NOBITS

X86 = "x86_64"
DWZ_STRINGS = b"\0shared.c\0" + FLAGGED.encode() + b"\0" + UNFLAGGED.encode() + b"\0"
SHARED_NAME, SHARED_FLAGGED, SHARED_UNFLAGGED = 1, 10, 11 + len(FLAGGED)


def scan(keep, lack, *units):
    """A stripped library, its debug file and their dwz file, in three packages."""
    library = program(X86, [keeping(X86)] * keep + [lacking(X86)] * lack, symbols=None, build_id="ab12")
    link = Section(".gnu_debugaltlink", b"../../.dwz/x\0\xcd\x34")
    debug = write_elf(
        X86, [Section(".text", b"\0", TEXT, CODE, SHT_NOBITS), link, *dwarf(*units)], build_id="ab12"
    )
    dwz = write_elf(X86, [Section(".debug_str", DWZ_STRINGS)], type=ET_REL, build_id="cd34")
    paths = [
        write_rpm(".", "x-libs", {"/usr/lib64/libx.so": library}, source="x"),
        write_rpm(".", "x-libs-debuginfo", {"/usr/lib/debug/usr/lib64/libx.so.debug": debug}, source="x"),
        write_rpm(".", "x-debuginfo", {"/usr/lib/debug/.dwz/x": dwz}, source="x"),
    ]
    refs = {str(path): Ref(str(path), Kind.RPM) for path in paths}
    return [ScanJob(ref).run() for ref in refs.values()], refs


def look_again(packages, refs):
    [job] = pickle.loads(pickle.dumps(refinements(join(packages), refs)))
    [binary] = join([refined(packages[0], job.run().codes[0]), *packages[1:]])
    return binary


@pytest.mark.parametrize(("keep", "lack", "producer"), [(9, 0, SHARED_FLAGGED), (0, 9, SHARED_UNFLAGGED)])
def test_plain_binaries_are_read_once_even_with_dwz(keep, lack, producer):
    packages, refs = scan(keep, lack, Unit(SHARED_NAME, producer, TEXT, 9 * 16))
    assert refinements(join(packages), refs) == []


def test_the_second_look_names_culprits_and_is_not_repeated():
    packages, refs = scan(
        9, 9, Unit("a.c", SHARED_FLAGGED, TEXT, 144), Unit(SHARED_NAME, SHARED_UNFLAGGED, TEXT + 144, 144)
    )
    binary = look_again(packages, refs)
    assert [(each.source, each.producer) for each in binary.facts.code.culprits] == [("shared.c", UNFLAGGED)]
    assert (binary.facts.build_id, binary.facts.units) == ("ab12", None)
    assert refinements([binary], refs) == []


def test_a_bad_unit_of_a_sound_binary_gets_its_name_from_the_dwz_file():
    packages, refs = scan(9, 0, Unit("a.c", SHARED_FLAGGED), Unit(SHARED_NAME, SHARED_UNFLAGGED))
    violation = build_flags.check(
        look_again(packages, refs), Requirements(flags=("-fno-omit-frame-pointer",))
    )
    assert violation.message.endswith(": shared.c")


def test_a_library_of_mostly_assembly_is_cleared_by_its_debug_file():
    packages, refs = scan(2, 20, Unit("fast.S", "GNU AS 2.40", TEXT + 32, 320, ASSEMBLY))
    code = look_again(packages, refs).facts.code
    assert (code.tally.lacking, code.assembly.count) == (0, 20)


def test_a_package_that_changed_between_the_looks_is_a_problem():
    packages, refs = scan(9, 9, Unit("a.c", FLAGGED))
    write_rpm(".", "x-libs", {"/usr/share/doc/x": b"text"})
    [problem] = refinements(join(packages), refs)[0].run().problems
    assert problem.input == packages[0].input and "libx.so" in problem.message
