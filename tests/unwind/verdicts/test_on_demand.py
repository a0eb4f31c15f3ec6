"""Functions that are judged one at a time, against the judgement of their whole file."""

import subprocess
from pathlib import Path

import pytest

from support import elfwriter, needs
from support.elfwriter import TEXT, Function
from support.unwinding import module_of
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Origin
from unwind_audit.unwind.verdicts.judge import judge


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "s390x-linux-gnu"])
def test_verdicts_are_those_of_the_whole_file(triple):
    gcc = needs.tool(f"{triple}-gcc")
    data = Path(subprocess.check_output([gcc, "-print-file-name=libm.so.6"], text=True).strip()).read_bytes()
    module = module_of(data)
    for whole in judge(elfwriter.load(data)).functions:
        alone = module.function_at(whole.start)
        assert (alone.start, alone.size, alone.verdict, alone.quirk) == (
            whole.start,
            whole.size,
            whole.verdict,
            whole.quirk,
        )
        assert module.origin_of(alone) is whole.origin or whole.origin is Origin.TOOLCHAIN


@pytest.mark.parametrize("make", [elfwriter.keeping, elfwriter.lacking])
def test_one_sampled_function_does_not_have_its_whole_file_judged(monkeypatch, make):
    monkeypatch.setattr("unwind_audit.unwind.verdicts.judge.judge_with", None)
    module = module_of(elfwriter.program("x86_64", [make("x86_64", f"f{n}") for n in range(300)]))
    assert module.function_at(TEXT).lacks == (make is elfwriter.lacking)


def test_interpreter_whose_cfi_begins_in_its_frame_is_not_known_to_be_compiled():
    interpreter = Function("vm", "31ed ffd0 c3", "0e50 8602 8303 8f04 8e05")  # As LuaJIT's.
    functions = [interpreter, *(elfwriter.lacking("x86_64", f"f{n}") for n in range(30))]
    module = module_of(elfwriter.program("x86_64", functions, symbols=None))
    assert module.chain is Chain.OFF
    assert [module.is_compiled(module.function_at(TEXT + offset)) for offset in (0, 16)] == [False, True]
