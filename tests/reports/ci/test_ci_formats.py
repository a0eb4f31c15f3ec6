import gzip
import json
import random
from dataclasses import replace
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
import yaml

from support import gating
from support.results import binary, finding, full_result, package, result
from unwind_audit.reports.ci import junit, sarif, tmt
from unwind_audit.reports.formats import render
from unwind_audit.reports.model.result import Problem, RuleText

ODD = '/usr/bin/a b#?%:<x>&"\x00\x1b[31m\n\x85\u2028\udcff\U0001f600 [a](b) ]]>'


def sarif_run(of):
    log = json.loads(render(of, "sarif").encode())
    assert (log["version"], bool(log["$schema"]), len(log["runs"])) == ("2.1.0", True, 1)
    return log["runs"][0]


def junit_cases(of):
    """The tag of each case's child, by class and name."""
    root = ElementTree.fromstring(render(of, "junit").encode())
    cases = {(case.get("classname"), case.get("name")): case[0].tag for case in root.iter("testcase")}
    tags, [suite] = list(cases.values()), root
    counts = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == [len(tags), *map(tags.count, ("failure", "error", "skipped"))]
    return cases


def tmt_results(of):
    entries = yaml.safe_load(render(of, "tmt").encode())
    assert all(entry["name"].startswith("/") and isinstance(entry["note"], list) for entry in entries)
    assert len({entry["name"] for entry in entries}) == len(entries)
    return {entry["name"]: entry["result"] for entry in entries}


@pytest.mark.parametrize("of", [full_result(), result(findings=[finding(ODD, ODD), finding(path="")])])
def test_sarif_has_all_that_github_requires(of):
    run = sarif_run(of)
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    for entry in run["results"]:
        rule = rules[entry["ruleId"]]
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription"))
        assert rule["help"]["text"] and entry["partialFingerprints"]["primaryLocationLineHash"]
        assert entry["message"]["text"] and "](" not in entry["message"]["text"]
        location = entry["locations"][0]["physicalLocation"]
        uri = location["artifactLocation"]["uri"]
        assert uri and urlsplit(uri).path == uri and uri.isascii() and uri[0] != "/" and " " not in uri
        assert location["region"]["startLine"] == 1


def test_sarif_keeps_fingerprint_and_location_across_versions():
    def alert(path):
        [entry] = sarif_run(result(findings=gating.chain_findings(gating.package(gating.program(path)))))[
            "results"
        ]
        return entry["partialFingerprints"], entry["locations"]

    assert alert("/usr/lib64/libz.so.1.2") == alert("/usr/lib64/libz.so.1.3")
    assert alert("/usr/lib64/libz.so.1.2")[0] != alert("/usr/lib64/liby.so.1.2")[0]


def test_excused_and_mild_findings_stay_visible_without_failing():
    findings = [
        finding(path="/waived", fails=False, waived=True, waiver=0),
        finding(path="/known", fails=False, baseline="known"),
        finding(path="/mild", fails=False, severity="warning"),
    ]
    of = result([package("fine", binary())], findings, waivers=full_result().waivers)
    alerts = {
        a["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]: a for a in sarif_run(of)["results"]
    }
    assert alerts["waived"]["suppressions"] == [{"kind": "external", "justification": "hand-tuned"}]
    assert (alerts["waived"]["level"], alerts["known"]["baselineState"]) == ("note", "unchanged")
    cases = junit_cases(of)
    assert [cases["tool.s390x", f"backchain {f.path}"] for f in findings] == [
        "skipped",
        "skipped",
        "system-out",
    ]
    assert not {"failure", "error"} & set(cases.values())
    results = tmt_results(of)
    assert [results[f"/tool.s390x/backchain{f.path}"] for f in findings] == ["info"] * 3
    assert (results["/"], results["/fine.s390x/binaries"]) == ("pass", "pass")
    assert all("expired waiver" in render(of, format) for format in ("sarif", "junit", "tmt"))


def test_a_failing_finding_fails_with_its_fix_and_odd_names_stay_text():
    of = result(findings=[finding(ODD, ODD, message=ODD)] * 2)
    assert list(junit_cases(of).values()) == ["failure"] * 3
    assert list(tmt_results(of).values()) == ["fail"] * 3
    for format in ("sarif", "junit", "tmt"):
        assert "fix: Append to `CFLAGS`" in render(of, format)
        assert "\x1b" not in render(of, format)


@pytest.mark.parametrize("problems", [(), (Problem(input="tool.rpm", message="the payload ends early"),)])
def test_an_incomplete_run_never_looks_like_a_pass(problems):
    of = replace(result([package("tool", binary())], problems=problems), complete=False, passed=False)
    run = sarif_run(of)
    assert run["invocations"][0]["executionSuccessful"] is False
    assert [(entry["ruleId"], entry["level"]) for entry in run["results"]] == [("incomplete", "error")]
    assert junit_cases(of)["unwind-audit", "gate"] == tmt_results(of)["/"] == "error"
    assert ("/tool.s390x/binaries" in tmt_results(of)) == (not problems)


def test_what_was_not_judged_is_skipped_rather_than_passed():
    results = tmt_results(replace(full_result(), findings=()))
    assert results["/zip.x86_64/binaries"] == results["/not-checked/debuglink"] == "skip"


def test_size_limits_drop_the_least_urgent_and_say_so(monkeypatch):
    noise = random.Random(0)
    mild = [finding(path=f"/{i}", fails=False, message=noise.randbytes(99).hex()) for i in range(200)]
    of = result(findings=[*mild, finding(path="/urgent")])
    monkeypatch.setattr(junit, "MAX_BYTES", 5000)
    monkeypatch.setattr(tmt, "MAX_CASES", 20)
    monkeypatch.setattr(sarif, "MAX_RESULTS", 100)
    assert len(sarif_run(of)["results"]) == 100
    monkeypatch.setattr(sarif, "MAX_GZIP_BYTES", 5000)
    assert len(gzip.compress(render(of, "sarif").encode())) < 5100
    assert len(junit_cases(of)) < 20
    assert len(tmt_results(of)) == 21
    for format in ("sarif", "junit", "tmt"):
        assert "urgent" in render(of, format) and "did not fit" in render(of, format)


def test_sarif_doubles_the_braces_that_are_no_placeholders():
    rules = (RuleText(id="backchain", title="{" * 2000, explanation="Use `%{optflags}`."),)
    run = sarif_run(result(findings=[finding(fix="Pass %{optflags} or {0}.")], rules=rules))
    assert run["results"][0]["message"]["text"].format().endswith("fix: Pass %{optflags} or {0}.")
    [rule] = run["tool"]["driver"]["rules"]
    assert rule["help"]["text"].format() == "Use `%{optflags}`."
    assert rule["shortDescription"]["text"] == "{" * 1024
