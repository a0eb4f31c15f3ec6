"""Whatever a module holds, a walk ends with a reason and raises nothing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.elfwriter import Function, keeping, lacking, program
from support.unwinding import SP, Process, at, module_of, mutations
from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.walks.convention import convention_of

INTACT = program("x86_64", [keeping("x86_64"), lacking("x86_64")])


@given(mutations(INTACT))
def test_mutated_file_ends_a_walk_and_nothing_else(data):
    process = Process(INTACT)
    try:
        process.module = module_of(data)
    except MalformedInput:
        return
    walk = process.walk(at(0, 4), [0, at(1, 3), 0, at(0, 6)], r6=SP)
    answers = [(site.address, site.function, site.name, site.is_startup) for site in walk.sites]
    assert answers[0][0] == at(0, 4)
    assert process.module.chain in list(Chain)
    assert set(process.module.tables) <= {".eh_frame"}


@pytest.mark.parametrize("arch", ["x86_64", "i686", "aarch64", "arm", "riscv64", "mipsel", "ppc64", "s390x"])
@settings(max_examples=40)
@given(st.binary(min_size=32, max_size=64), st.none() | st.binary(max_size=12).map(bytes.hex))
def test_any_code_and_table_give_only_mapped_frames(arch, code, cfi):
    process = Process(program(arch, [Function("f", code.hex(), cfi)]))
    registers = {f"r{column}": at(0, 8) for column in convention_of(process.arch).columns}
    del registers[f"r{convention_of(process.arch).sp}"]
    walk = process.walk(at(0, 4), [at(0, 12), at(0, 16)] * 8, **registers)
    assert all(site.mapping for site in walk.sites)
    assert len(walk.sites) < 100
