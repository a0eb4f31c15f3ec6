import pytest

from support.perfwriter import PerfWriter
from unwind_audit.unwind.elf.blob import BytesBlob
from unwind_audit.unwind.perf.perfdata import PerfFiles

MB = 1 << 20
PROGRAM, LIBRARY = (0x1000, 8 * MB, "/usr/bin/app"), (16 * MB + 0x1000, 24 * MB, "/usr/lib64/libbig.so")


def path_at(address, *mappings):
    perf = PerfWriter()
    for start, end, path in mappings:
        perf.mmap(start, end, path, offset=start % (16 * MB))
    perf.sample(address)
    [sample] = PerfFiles([BytesBlob(perf.file())]).samples()
    return sample.space.find(address).path


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (0x3000, 0x5000, PROGRAM[2]),
        (18 * MB, 22 * MB, LIBRARY[2]),
        (*LIBRARY[:2], LIBRARY[2]),
        (18 * MB, 18 * MB + 0x10000, "//anon"),  # A JIT compiler's, after dlclose.
        (18 * MB, 26 * MB, "//anon"),
    ],
)
def test_anonymous_memory_over_a_file_is_its_text_only_where_chance_is_unlikely(start, end, expected):
    assert path_at(start, PROGRAM, LIBRARY, (start, end, "//anon")) == expected


@pytest.mark.parametrize(("after", "expected"), [("/usr/bin/app", "/usr/bin/app"), ("/libc.so.6", "//anon")])
def test_copy_that_was_made_before_perf_attached(after, expected):
    mappings = [(0x1000, 2 * MB, "/usr/bin/app"), (2 * MB, 6 * MB, "//anon"), (6 * MB, 7 * MB, after)]
    assert path_at(3 * MB, *mappings) == expected
