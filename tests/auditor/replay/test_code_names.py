from pathlib import Path

import pytest

from support.perfwriter import BASIC, CALLCHAIN, KERNEL, USER, Attr, PerfWriter
from unwind_audit.auditor.replay.code_names import NamedRanges, kallsyms_ranges, perf_map_ranges

KALLSYMS = b"""\
ffff1000 T _text
ffff1100 T do_syscall
ffff1200 t read_zero
ffff1300 T _etext
ffff9000 t nvme_irq\t[nvme]
ffff9100 t nvme_end\t[nvme]
"""


def test_perf_map_as_runtimes_write_it():
    text = (
        b"0x0000000000001000 0x0000000000000020 void App.run(int, long)\r\nnoise\n2000 10 JS:*f /a.js:1\n30"
    )
    names = NamedRanges(perf_map_ranges(text))
    assert [names.name_at(at) for at in (0xFFF, 0x101F, 0x1020, 0x2000)] == [
        "",
        "void App.run(int, long)",
        "",
        "JS:*f /a.js:1",
    ]


def test_later_line_wins_where_memory_was_reused():
    names = NamedRanges(perf_map_ranges(b"1010 10 discarded\n1000 100 large\n1040 8 newest\n"))
    assert [names.name_at(at) for at in (0x1010, 0x1040, 0x1048)] == ["large", "newest", "large"]


@pytest.mark.parametrize(("text", "module"), [(0xFFFF1000, "nvme_irq"), (0xFFFF1040, "")])
def test_kallsyms_of_another_boot_name_the_kernel_but_not_its_modules(text, module):
    names = NamedRanges(kallsyms_ranges(KALLSYMS, text))
    assert [names.name_at(at) for at in (text + 0x1FF, text + 0x200, text + 0x300, 0xFFFF9080)] == [
        "do_syscall",
        "read_zero",
        "",
        module,
    ]


@pytest.mark.parametrize("place", ["perf-100.map", "root/tmp/perf-100.map"])
def test_names_reach_the_export_and_travel_in_a_corpus(cli, place):
    perf = PerfWriter(Attr(BASIC | CALLCHAIN))
    perf.mmap(0x1000, 0x2000, "//anon")
    perf.sample(0xFFFF1200, kernel=True, entries=[KERNEL, 0xFFFF1200, 0xFFFF1200, USER, 0x1000, 0x1020])
    Path("perf.data").write_bytes(perf.file())
    for name, data in {place: b"1000 10 inner\n1010 10 outer\n", "root/proc/kallsyms": KALLSYMS}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)
    cli("pack", "perf.data", "--sysroot", "root", "-o", "corpus")
    for recording in (["perf.data", "--sysroot", "root"], ["corpus"]):
        frames = cli("stacks", *recording, "--format", "perf-script", "--chain", "kernel").out.split("\t")[1:]
        assert [frame.split()[1] for frame in frames] == ["read_zero", "do_syscall", "inner", "outer"]
