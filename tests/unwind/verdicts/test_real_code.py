"""Compilers' output: the labelled matrix, and what the compilers on this machine make."""

import json
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.elfwriter import keeping, lacking, load
from support.judging import go_program, object_file
from unwind_audit.unwind.elf.symbols import read_symbols
from unwind_audit.unwind.verdicts.chain import Thresholds, chain_of
from unwind_audit.unwind.verdicts.judge import judge

SOURCE = """
int other(int);
int twice(int x) { return other(x) + other(x + 1); }
int square(int x) { return x * x; }
int onward(int x) { return other(x + 2); }
"""
MAIN = 'int puts(const char *); int main(void) { return puts("") + 1; }'
FLAGS = {
    "x86_64-linux-gnu": "-fno-omit-frame-pointer",
    "i686-linux-gnu": "-fno-omit-frame-pointer",
    "aarch64-linux-gnu": "-fno-omit-frame-pointer",
    "riscv64-linux-gnu": "-fno-omit-frame-pointer",
    "s390x-linux-gnu": "-mbackchain",
    "powerpc64le-linux-gnu": "",
    "arm-linux-gnueabihf": "-marm -mapcs-frame -fno-omit-frame-pointer",
}


def compiled(triple, source, options):
    command = [
        needs.tool(f"{triple}-gcc"),
        "-O2",
        *FLAGS[triple].split(),
        *options.split(),
        "-xc",
        "-",
        "-o",
        "out",
    ]
    subprocess.run(command, input=source, text=True, check=True)
    return load(Path("out").read_bytes())


@pytest.mark.parametrize(
    "target",
    ["x86_64", "i686", "aarch64", "s390x", "riscv64", "ppc64le", "armv7_arm", "armv7_apcs", "armv7_thumb"],
)
def test_labelled_matrix(data, target):
    wrong, count = [], 0
    for path in sorted(data.glob(f"matrix/{target}/*/truth.json")):
        truth = json.loads(path.read_text())
        judgement = judge(load((path.parent / truth["file"]).read_bytes()))
        labels = [f for f in truth["functions"] if f["origin"] != "toolchain" and f["expect"] != "either"]
        for label in labels:
            count += 1
            verdict = judgement.function_at(label["start"]).verdict
            if ("lacks" if verdict in ("skips", "breaks") else verdict) != label["expect"]:
                wrong.append((path.parent.name, label["name"], verdict))
        if all(label["fde"] for label in labels):
            assert judgement.gaps == [], path
    assert count > 200
    assert wrong == []


@pytest.mark.system
@pytest.mark.parametrize("triple", FLAGS)
def test_object_file_with_a_section_for_each_function(triple):
    elf = compiled(triple, SOURCE, "-c -fPIC -ffunction-sections -fasynchronous-unwind-tables")
    judgement, symbols = judge(elf), read_symbols(elf)
    verdicts = {symbols.name_at(function.start): function.verdict for function in judgement.functions}
    assert (verdicts["twice"], verdicts["square"], judgement.gaps) == ("keeps", "leaf", [])


@pytest.mark.system
@pytest.mark.parametrize("triple", FLAGS)
def test_crt_code_counts_for_nothing_in_a_tiny_stripped_program(triple):
    sound = judge(compiled(triple, MAIN, "-s -fasynchronous-unwind-tables"))
    assert (sound.tally.keeps, sound.tally.lacking, sound.gaps) == (1, 0, [])
    assert sound.covered_bytes == sound.code_size
    bare = judge(compiled(triple, MAIN, "-s -fno-asynchronous-unwind-tables -fno-unwind-tables"))
    assert (bare.tally.keeps, bare.tally.lacking, len(bare.gaps), bare.covered_bytes) == (1, 0, 1, 0)


@pytest.mark.system
def test_crt_code_is_found_without_section_headers():
    elf = compiled("x86_64-linux-gnu", MAIN, "-s")
    data = bytearray(elf.blob.read(0, elf.blob.size))
    data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)  # e_shoff; e_shnum and e_shstrndx
    judgement = judge(load(bytes(data)))
    assert (judgement.tally.keeps, judgement.tally.lacking, judgement.gaps) == (1, 0, [])


def test_relocation_places_an_fde():
    (function,) = judge(load(object_file())).functions
    assert (function.verdict, function.in_table) == ("keeps", True)


def test_go_is_judged_from_its_own_table_and_its_runtime_is_not_counted():
    elf = load(go_program([keeping("x86_64", "main.main"), lacking("x86_64", "runtime.mcall")]))
    judgement = judge(elf)
    assert [(f.verdict, f.origin) for f in judgement.functions] == [
        ("keeps", "compiled"),
        ("skips", "toolchain"),
    ]
    assert (judgement.toolchain, judgement.gaps, judgement.go_size) == ("go", [], judgement.code_size)
    assert chain_of(judgement.tally, Thresholds()) == "on"
    assert read_symbols(elf).name_at(judgement.functions[0].start) == "main.main"
