import gzip
import json
import runpy
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.needs import ROOT
from support.results import full_result, save
from unwind_audit.auditor.commands.diff import compare
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.store import json_stream
from unwind_audit.auditor.store.saved_results import load_result
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.reports.formats import FORMATS, pieces_with_charts
from unwind_audit.reports.model.codec import from_plain, to_json

SCHEMA = files("unwind_audit.reports.model").joinpath("result.schema.json").read_text()
SAVED = to_json(full_result())


def edited(place, value):
    document = inner = json.loads(SAVED)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    return json.dumps(document)


def places(value, place=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*place, key)
            yield from places(inner, (*place, key))


@pytest.mark.parametrize("name", ["copy.json", "copy.json.gz"])
def test_result_survives_saving(cli, name):
    cli("report", save(full_result(), "saved.json"), "-o", name)
    assert load_result(name) == full_result()


def test_result_of_the_first_release_still_opens_and_renders():
    result = load_result(ROOT / "tests/released/result-v1.json")
    assert result.recordings[0].blame[0].name == "libmid"
    assert all("".join(pieces_with_charts(result, format, "v1")[0]) for format in FORMATS)


def test_result_of_the_first_release_gains_the_flags_and_the_repairs_of_its_plan():
    result = load_result(ROOT / "tests/released/result-v1.json")
    assert {(check.rule, check.flags) for check in result.checks if check.flags} == {
        ("backchain", "-mbackchain")
    }
    [recording] = result.recordings
    for step in recording.plan:
        repairs = [repair for repair in recording.repairs if set(repair.blockers) <= set(step.rebuild)]
        low = recording.outcomes.sound + sum(repair.certain for repair in repairs)
        assert (low, low + sum(repair.doubtful for repair in repairs)) == (step.sound_low, step.sound_high)
    assert len(recording.plan) > 1


def test_unknown_keys_are_ignored():
    assert from_plain(json.loads(edited(("findings", 0, "from_the_future"), [1]))) == full_result()


def test_schema_is_current():
    assert runpy.run_path(ROOT / "scripts/generate_schema.py")["schema"]() == SCHEMA, "run that script"


def test_schema_accepts_a_result_and_refuses_a_wrong_chain():
    jsonschema.validate(json.loads(SAVED), json.loads(SCHEMA))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            json.loads(edited(("packages", 0, "binaries", 0, "chain"), "maybe")), json.loads(SCHEMA)
        )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "not a result of unwind-audit"),
        ("[]", "not a result of unwind-audit"),
        ("{}", "has no schema_version"),
        (SAVED[:500], "not JSON"),
        ('{"a":' * 100_000, "not JSON"),
        (edited(("schema_version",), 2), "schema version 2, and this release reads up to 1\nhint: upgrade"),
        (edited(("passed",), "false"), "$.passed"),
        (edited(("passed",), True), "says `passed`, but"),
        (edited(("findings", 0, "extent"), float("nan")), "$.findings[0].extent"),
        (edited(("findings", 0, "functions"), "parse"), "$.findings[0].functions"),
        (edited(("recordings", 0, "samples"), -1), "$.recordings[0].samples"),
        (edited(("findings", 0, "waiver"), 99), "a waiver that is not listed"),
        (edited(("recordings", 0, "flames", "frames"), []), "unlisted frame"),
        (edited(("projections", 0, "flames", "frames"), []), "unlisted frame"),
        (gzip.compress(SAVED.encode())[:-30], "gzip stream is damaged"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "gzip",
)
def test_bad_result_is_named_with_its_fault(cli, content, complaint):
    Path("bad.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    done = cli("report", "bad.json")
    assert done.status == 3
    assert done.err.startswith("error: bad.json: ") and complaint in done.err


def test_missing_result_is_named(cli):
    done = cli("report", "absent.json")
    assert (done.status, done.err) == (3, "error: absent.json: No such file or directory\n")


def test_gzip_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_VALUE_SIZE", 2 << 20)
    Path("bomb.json.gz").write_bytes(gzip.compress(b"{" + b" " * (8 << 20)))
    with pytest.raises(LimitExceeded, match="over 2 MiB"):
        load_result("bomb.json.gz")


@settings(max_examples=200)
@given(
    st.sampled_from(list(places(json.loads(SAVED)))),
    st.sampled_from([0, 1, 2**62, 1e308, -1, "", "\ud800", "a b/c.d", [], {}, None, True]),
)
def test_edited_result_is_refused_or_renders(place, value):
    try:
        result = from_plain(json.loads(edited(place, value)))
    except MalformedInput:
        return
    for format in FORMATS:
        assert "".join(pieces_with_charts(result, format, "edited")[0]).encode()
    assert not compare(result, result, ("a", "b"), Selection()).regressed
