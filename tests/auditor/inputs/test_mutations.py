from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.packagefuzz import TARGETS
from unwind_audit.errors import MalformedInput


@pytest.mark.parametrize("name", TARGETS)
def test_unspoilt_input_is_read(name):
    read, sound = TARGETS[name]
    assert read(sound)


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=60)
@given(random=st.randoms(use_true_random=True))
def test_mutation_and_truncation_raise_only_our_errors(name, random):
    read, sound = TARGETS[name]
    for _ in range(5):
        data = bytearray(sound)
        for _ in range(random.randint(1, 4)):
            data[random.randrange(len(data))] = random.choice((0, 0xFF, ord("f"), random.randrange(256)))
        with suppress(MalformedInput):
            read(bytes(data[: random.choice((len(data), random.randrange(len(data))))]))
