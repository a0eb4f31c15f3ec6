from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.tables.expression import Evaluator, register_plus

UNKNOWN = -2


def evaluate(code, stack=()):
    """On a 32-bit machine whose register 7 is 0x1000, and whose memory holds each address plus the size."""
    evaluator = Evaluator(
        4, False, lambda number: 0x1000 if number == 7 else UNKNOWN, lambda at, size: at + size
    )
    return evaluator.evaluate(code if isinstance(code, bytes) else bytes.fromhex(code), list(stack))


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("7778 06", 0xFFC),  # breg7 -8; deref
        ("920704 9402", 0x1006),  # bregx; deref_size
        ("09ff", 0xFFFFFFFF),  # const1s
        ("0a3412 2302", 0x1236),  # const2u; plus_uconst
        ("1179 32 1b 1f", 3),  # -(-7 / 2)
        ("1178 31 26 19", 4),  # abs(-8 >> 1)
        ("117f 31 2d", 1),  # -1 < 1
        ("31 32 33 17 1c 1e", 0xFFFFFFFD),  # rot: 3 * (1 - 2)
        ("35 32 16 1c", 0xFFFFFFFD),  # swap
        ("35 32 14 1501 1e 12 13", 10),  # over, pick, dup, drop
        ("35 31 280100 36 96", 5),  # bra
        ("35 30 280100 36", 6),
        ("31 0cffffffff 24", 0),  # A shift by more than the word.
        ("7600 06 31 22", UNKNOWN),
    ],
)
def test_operations_follow_the_standard(code, value):
    assert evaluate(code) == value


@pytest.mark.parametrize("offset", [0, 63, 64, -64, -65, 4000])
def test_register_plus_offset_evaluates_to_that(offset):
    assert evaluate(register_plus(7, offset)) == 0x1000 + offset


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("22", "stack is empty"),
        ("31 30 1b", "division"),
        ("2ff0ff", "leaves"),
        ("9c", "no place"),
        ("0c01", "too soon"),
    ],
)
def test_defect_is_named(code, message):
    with pytest.raises(MalformedInput, match=message):
        evaluate(code)


def test_endless_loop_is_refused():
    with pytest.raises(LimitExceeded):
        evaluate("2ffdff")


@given(st.lists(st.integers(0x06, 0x33) | st.integers(0, 255)).map(bytes))
def test_any_expression_raises_only_our_errors(code):
    with suppress(MalformedInput):
        assert UNKNOWN <= evaluate(code, [1, 2, 3]) < 2**32 + 4
