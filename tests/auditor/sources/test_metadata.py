"""The parsers of metadata: rpm's order of versions, and XML from anyone."""

import itertools
import random
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import needs
from support.repos import entry, metalink, primary
from unwind_audit.auditor.sources import xml_records as module
from unwind_audit.auditor.sources.choice import version_key
from unwind_audit.auditor.sources.mirrors import parse_metalink
from unwind_audit.auditor.sources.repository import Repository, parse_primary
from unwind_audit.auditor.sources.xml_records import records
from unwind_audit.errors import LimitExceeded, MalformedInput

PRIMARY = primary([entry("a/a-1-1.s390x.rpm"), entry("../b-1-1.noarch.rpm", base="http://127.0.0.1/x")])
METALINK = metalink(b"repomd", ["http://127.0.0.1/a", "http://127.0.0.1/b"], [b"old"])


def test_versions_sort_as_rpm_documents():
    ordered = [
        "1~rc1-1",
        "1-1",
        "1-1.fc9",
        "1-1.fc10",
        "1^git-1",
        "1a-1",
        "1.0-1",
        "1.02-1",
        "1.10-1",
        "1:0-1",
    ]
    assert sorted(set(ordered), key=version_key) == ordered


def test_versions_compare_as_in_rpm_itself():
    chance = random.Random(7)

    def part():
        return "".join(
            chance.choices(["0", "1", "9", "10", "a", "B", ".", "_", "+", "~", "^"], k=chance.randint(1, 4))
        )

    versions = [f"{chance.choice(['', '', '', '0:', '1:'])}{part()}-{part()}" for _ in range(400)]
    pairs = [*itertools.pairwise(versions), *itertools.pairwise(sorted(versions, key=version_key))]
    lua = "".join(f"print(rpm.vercmp('{a}', '{b}') .. ' ') " for a, b in pairs)
    said = subprocess.run([needs.tool("rpm"), "--eval", f"%{{lua: {lua}}}"], capture_output=True, check=True)
    ours = [(version_key(a) > version_key(b)) - (version_key(a) < version_key(b)) for a, b in pairs]
    assert ours == [int(word) for word in said.stdout.split()]


@pytest.mark.parametrize(
    ("start", "endless"),
    [
        (b"<r><p><f>", lambda n: b"x" * 60_000),
        (b"<r><p>", lambda n: b"<f/>" * 10_000),
        (b"<r><p a='", lambda n: b"x" * 60_000),
        (b"<r><!--", lambda n: b"x" * 60_000),
        (b"<r>", lambda n: b"<deep>"),
        (b"<r>", lambda n: b"<name%d/>" % n),
        (b"<r>", lambda n: b" " * 60_000),
    ],
)
def test_endless_xml_is_refused(start, endless, monkeypatch):
    monkeypatch.setattr(module, "MAX_XML_BYTES", 3 << 20)
    with pytest.raises(LimitExceeded):
        list(records(itertools.chain([start], map(endless, itertools.count())), "r", "p", ["f"]))


def test_entities_cannot_be_declared():
    with pytest.raises(MalformedInput, match="document of type"):
        list(records([b'<!DOCTYPE r [<!ENTITY e "boom">]><r>&e;</r>'], "r", "p", []))


def test_a_truncated_list_is_never_taken_for_a_shorter_one():
    repository = Repository(("http://127.0.0.1",))
    assert [ref.name for ref in parse_primary([PRIMARY], repository)] == ["a", "b"]
    for end in range(0, len(PRIMARY), 7):
        with pytest.raises(MalformedInput):
            parse_primary([PRIMARY[:end]], repository)


@given(st.integers(0, 1200), st.integers(0, 30), st.text('<>/"=&:[]. a1\0', max_size=4), st.booleans())
def test_mutated_metadata_raises_only_our_errors(at, cut, text, remote):
    def mutated(data):
        return data[:at] + text.encode() + data[at + cut :]

    with suppress(MalformedInput):
        repository = Repository(("http://127.0.0.1",)) if remote else Repository(("tree/os",), False, "tree")
        assert all(ref.remote == remote for ref in parse_primary([mutated(PRIMARY)], repository))
    with suppress(MalformedInput):
        assert all(base.startswith("http") for base in parse_metalink(mutated(METALINK)).bases)
