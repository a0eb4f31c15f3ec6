"""Boot images that a linker for Linux made."""

import pytest

from support.elfwriter import ALLOC, Section, lacking, load, program
from unwind_audit.auditor.scan.contents import is_firmware
from unwind_audit.unwind.elf.file import ET_EXEC

DYNAMIC = Section(".dynamic", bytes(16), 0x4000, ALLOC, 6)
START_UP = Section(".init_array", bytes(8), 0x5000, ALLOC)


@pytest.mark.parametrize(
    ("installed", "package_arch", "executable", "more", "expected"),
    [
        ("/usr/share/qemu/boot.img", "noarch", True, [], True),
        ("/usr/share/qemu/boot.img", "s390x", False, [], True),
        ("/usr/lib/sbi/jump.elf", "x86_64", False, [], True),
        ("/usr/share/tool/helper", "s390x", True, [], False),
        ("/usr/bin/tool", "s390x", False, [], False),
        ("/usr/share/tool/static-musl", "noarch", False, [START_UP], False),
    ],
)
def test_it_takes_two_signs_and_no_start_up_code(installed, package_arch, executable, more, expected):
    elf = load(program("s390x", [lacking("s390x")], type=ET_EXEC, sections=[DYNAMIC, *more]))
    assert is_firmware(elf, installed, package_arch, executable) == expected
