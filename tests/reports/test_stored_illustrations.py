"""Earlier releases stored recordings of a test workload in every result. No format but JSON shows them."""

import json
from pathlib import Path

import unwind_audit

STORED = Path(__file__).parents[1] / "released/result-v1.json"


def contains(new, old):
    """Returns whether every value of `old` stands at the same place in `new`, which may have more keys."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_illustrations_lose_nothing_when_written_again():
    stored = json.loads(STORED.read_text())["illustrations"]
    written = json.loads(unwind_audit.render(unwind_audit.load_result(STORED), "json"))["illustrations"]
    assert stored and contains(written, stored)
