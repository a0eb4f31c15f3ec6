from hypothesis import example, given
from hypothesis import strategies as st

from unwind_audit.unwind.elf.words import word_at


@given(st.integers(0, (1 << 64) - 1), st.sampled_from([4, 8]), st.sampled_from(["big", "little"]))
@example((1 << 62) - 1, 8, "little")
@example(1 << 62, 8, "little")
@example((1 << 64) - 113, 8, "little")  # Compiled, -113 stands for an error.
def test_words_of_any_size_are_read_unsigned(value, size, order):
    value %= 1 << 8 * size
    assert word_at(b"\xff" + value.to_bytes(size, order), 1, size, order == "big") == value
