"""Steps from .gopclntab, against the .debug_frame that Go's linker writes for the same program."""

import os
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.elfwriter import load
from unwind_audit.unwind.elf.gopclntab import go_functions
from unwind_audit.unwind.tables.cfi import debug_frame
from unwind_audit.unwind.tables.cfi_program import OFFSET
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.elf_module import go_info

pytestmark = pytest.mark.system


def built(arch):
    Path("x.go").write_text("package main\nfunc main() { println(1) }\n")
    environment = os.environ | {"GOARCH": arch, "CGO_ENABLED": "0", "GOFLAGS": ""}
    subprocess.run([needs.tool("go"), "build", "x.go"], env=environment, check=True)
    return load(Path("x").read_bytes())


def return_slot(step):
    """From the stack pointer; None while the return address is in its register."""
    rule = step.rules.get(step.return_column)
    return step.cfa_offset + rule.value if rule and rule.kind == OFFSET else None


@pytest.mark.parametrize(("arch", "bias"), [("amd64", 0), ("s390x", 160)])
def test_steps_agree_with_dwarf(arch, bias):
    elf = built(arch)
    info, dwarf, functions = go_info(elf), debug_frame(elf), go_functions(elf)
    compared = 0
    for function in functions[::5]:
        for vaddr in range(function.start, function.end, 28):
            place, row = info.info_at(vaddr, True), dwarf.row_at(vaddr)
            if place and place.step and row:
                assert place.step.cfa_offset - bias == row.cfa_offset
                assert return_slot(place.step) == return_slot(row)
                compared += 1
    assert compared > 1000
    by_name = {function.name: function.start for function in functions}
    assert info.info_at(by_name["runtime.goexit"] + 1, False).step.is_outermost
    assert info.info_at(by_name["runtime.systemstack"] + 1, False).stop is Stop.OTHER_STACK
