"""Shelves, and JSON that is read an item at a time."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwind_audit.auditor.store import disk_table, json_stream
from unwind_audit.auditor.store.disk_table import DiskTable, spilled_to_disk
from unwind_audit.auditor.store.json_stream import JsonStream
from unwind_audit.errors import MalformedInput, OutputError

TEXT = st.text(st.characters(exclude_characters="\0"), max_size=3)
KEYS = st.sampled_from(["a", "b", "c"])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


@settings(max_examples=40)
@given(st.lists(st.tuples(TEXT, TEXT)))
def test_a_table_orders_its_values_as_a_stable_sort_by_key_would(keys):
    kept = DiskTable()
    for number, key in enumerate(keys):
        kept.add(number, *key)
    assert list(kept) == sorted(range(len(keys)), key=keys.__getitem__)
    assert all(kept.under(*key) == [n for n, each in enumerate(keys) if each == key] for key in keys)


def test_a_long_list_on_disk_reads_as_a_tuple_does():
    values = tuple(range(disk_table.MAX_TUPLE + 5))
    kept = spilled_to_disk(values)
    assert not isinstance(kept, tuple) and (len(kept), tuple(kept)) == (len(values), values)
    assert (kept[7], kept[-1], tuple(kept[2:9:3])) == (7, values[-1], (2, 5, 8))


def test_a_full_disk_is_named():
    kept = DiskTable()
    kept._query("PRAGMA max_page_count = 8")
    with pytest.raises(OutputError, match="disk is full") as caught:
        kept.add(bytes(1 << 20))
    assert "TMPDIR" in caught.value.hint


def parsed(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", 1)
        return JsonStream(io.StringIO(text)).document({("a",): list, ("b", "c"): list})


@settings(max_examples=60)
@given(st.dictionaries(KEYS, VALUES), st.sampled_from([None, 1]), st.data())
def test_a_streamed_document_is_what_json_makes_of_it_and_no_part_of_one_passes(document, indent, data):
    text = json.dumps(document, indent=indent)
    assert parsed(text) == document
    with pytest.raises(MalformedInput, match="not JSON"):
        parsed(text[: data.draw(st.integers(0, len(text) - 1))])


@pytest.mark.parametrize("text", ['{"a":[1,]}', '{"a":[1 2]}', '{"a":[],}', "{1:2}", '{"a"[]}', "{}{}"])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(MalformedInput, match="not JSON"):
        parsed(text)
