"""Policies, waivers and settings, as people and their editors write them."""

import contextlib
import dataclasses
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import repos
from support.gating import decide, package, program, written
from support.needs import ROOT
from unwind_audit.auditor.audit.gate.gatekeeper import load_policy
from unwind_audit.auditor.audit.settings import Settings, load_settings
from unwind_audit.auditor.system.typed_files import MAX_DOCUMENT_BYTES
from unwind_audit.errors import UsageError
from unwind_audit.rules.requirements import DebugLayout
from unwind_audit.unwind.verdicts.chain import Thresholds

SAMPLES = ROOT / "tests/released"
LOADERS = {
    "policy": lambda path: [load_policy(path).requirements(arch) for arch in ("x86_64", "aarch64")],
    "waivers": lambda path: decide(package(program(arch="aarch64", lacking=8)), waivers=[path]).waivers,
    "settings": load_settings,
}
WAIVER = '[[waiver]]\npackage = "a"\nrule = "backchain"\nreason = "why"\n'


def sample(kind):
    written("", "policy-v1.toml")  # The settings name it.
    return (SAMPLES / f"{kind}-v1.toml").read_text()


def test_version_1_policy():
    x86_64, aarch64 = LOADERS["policy"](str(SAMPLES / "policy-v1.toml"))
    assert x86_64.thresholds == Thresholds(
        off_below_percent=30,
        partial_run=5,
        partial_count=8,
        partial_percent=2.5,
        partial_share_percent=15,
        judged_percent=60,
    )
    assert (x86_64.table_coverage_percent, x86_64.sound_percent, x86_64.unknown_fails) == (80, 90, True)
    assert (x86_64.flags, x86_64.debug_layout) == (("-fasynchronous-unwind-tables",), DebugLayout.ANY)
    assert (x86_64.severities["cfi-gap"], aarch64.severities["frame-pointer"]) == ("error", "note")
    assert (aarch64.thresholds.partial_run, aarch64.unknown_fails) == (9, False)


def test_version_1_waivers():
    first, second = LOADERS["waivers"](str(SAMPLES / "waivers-v1.toml"))
    assert (first.status, first.function, first.expires) == ("used", "f*", "2999-03-31")
    assert (second.status, second.arch, second.bug) == ("expired", "s390x, ppc64le", "2158587")


def test_version_1_settings_have_paths_relative_to_the_file():
    assert load_settings(str(SAMPLES / "settings-v1.toml")) == Settings(
        policy=f"{SAMPLES}/policy-v1.toml",
        waivers=(f"{SAMPLES}/waivers-v1.toml",),
        baseline=f"{SAMPLES}/results/main.json",
        fail_on="warning",
        jobs=2,
        output=(f"{SAMPLES}/out/audit.html", f"{SAMPLES}/out/audit.sarif"),
        arch=("aarch64", "s390x"),
        package=("glibc*",),
    )


def test_settings_come_from_the_working_directory_and_the_command_line_wins(cli, data):
    assert load_settings(None) == Settings()
    written('policy = "fedora"\njobs = 1', "unwind-audit.toml")
    command = (data / "rpm-trees/after/s390x", "--package", "optout", "--format", "json")
    assert cli(*command).json["gate"]["policy"] == "fedora"
    assert cli(*command, "--policy", "default").status == 1


def test_the_summary_names_a_settings_file_and_what_it_leaves_out(cli):
    repos.package("repo", "good")
    repos.package("repo", "bad", good=False)
    written('package = "good"\nfail-on = "never"\njobs = 1', "unwind-audit.toml")
    assert "unwind-audit.toml sets package = good and fail-on = never" in cli("repo").words
    run = cli("repo", "--package", "*", "--format", "json").json["run"]
    assert (run["settings"], run["filters"]) == ("unwind-audit.toml", ["fail-on = never"])


def _shouted(text):
    keywords = r'^[\w-]+(?= =)|^\[.*\]$|"(warning|error|fedora|any|frame-pointer|aarch64)"'
    return re.sub(keywords, lambda match: match[0].upper().replace("-", "_"), text, flags=re.M)


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: (text + "# caf\xe9").encode("cp1252"),
    "pasted": lambda text: text.replace(" = ", "\xa0= ").encode(),
    "upper case": lambda text: _shouted(text).encode(),
    "debian's names": lambda text: text.replace("aarch64", "arm64").replace("ppc64le", "ppc64el").encode(),
    "quoted": lambda text: re.sub(r"= (true|[\d.-]+)$", r'= "\1"', text, flags=re.M).encode(),
    "slashes": lambda text: text.replace("2020-01-31", "2020/1/31").encode(),
    "with a time": lambda text: text.replace("2999-03-31", "2999-03-31T12:00:00Z").encode(),
}


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("form", SAVED_AS)
def test_another_way_to_save_or_spell_it_gives_the_same_result(kind, form):
    expected = LOADERS[kind](written(sample(kind)))
    Path("file.toml").write_bytes(SAVED_AS[form](sample(kind)))
    assert LOADERS[kind]("file.toml") == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("reason", ["\u20ac5", "M\xfcller\u2019s \u201cfix\u201d", "?"])
def test_a_reason_keeps_its_letters(encoding, reason):
    Path("file.toml").write_bytes(("#" * 44 + "\n" + WAIVER.replace("why", reason)).encode(encoding))
    assert [waiver.reason for waiver in LOADERS["waivers"]("file.toml")] == [reason]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_opens_without_a_word(encoding, caplog):
    Path("file.toml").write_bytes("".encode(encoding))
    assert (load_settings("file.toml"), caplog.text) == (Settings(), "")


@pytest.mark.parametrize(
    ("kind", "text", "line", "says"),
    [
        ("policy", '\nextend = "fedora"', 2, "did you mean `extends`"),
        ("policy", 'extends = "fedroa"', 1, "did you mean `fedora`"),
        ("policy", '[rules]\n# [x] = "\nback-chain = "off"', 3, "did you mean `backchain`"),
        ("policy", '[rules]\nbackchain = "eror"', 2, "did you mean `error`"),
        ("policy", 'description = """\n[a]\nb = "\n"""\n[arch.s390z]', 5, "did you mean `s390"),
        ("policy", "[arch.arm64]\n[arch.aarch64]", 2, "already has a table"),
        ("policy", 'flags = [\n"-g", # ]\n]\n[arch."x86_64"]\nflag = []', 5, "did you mean `flags`"),
        ("policy", "[thresholds]\nsound-percent = 101", 2, "from 0 to 100"),
        ("policy", "[thresholds]\npartial-run = true", 2, "whole number"),
        ("policy", 'flags = "mbackchain"', 1, "not a compiler option"),
        ("policy", "version = 2\nfuture = 1", 1, "upgrade"),
        ("policy", "unknown-fails = True", 1, "unknown-fails = true"),
        ("waivers", WAIVER + WAIVER + "expire = 2027-01-01", 9, "did you mean `expires`"),
        ("waivers", WAIVER + WAIVER.replace("backchain", "frame-pointers"), 7, "mean `frame-pointer`"),
        ("waivers", WAIVER + 'arch = "aarch46"', 5, "did you mean `aarch64`"),
        ("waivers", WAIVER + WAIVER.replace('reason = "why"', ""), 5, "has no `reason`"),
        ("waivers", WAIVER.replace("why", " "), 4, "`reason` is empty"),
        ("waivers", WAIVER + "function = []", 5, "`function` is empty"),
        ("waivers", WAIVER + 'expires = "01/02/2027"', 5, "year first"),
        ("waivers", WAIVER + 'expires = "2027-02-30"', 5, "year first"),
        ("waivers", WAIVER + "arch = s390x", 5, 'arch = "s390x"'),
        ("waivers", WAIVER + "arch = \u201cs390x\u201d", 5, "straight quotes"),
        ("waivers", WAIVER.replace("[waiver]", "waiver") * 2, 5, "[[waiver]]"),
        ("waivers", WAIVER.replace("waiver", "waivers"), 1, "did you mean `waiver`"),
        ("waivers", WAIVER + 'Rule = "eh-frame"', 5, "given twice"),
        ("settings", '\nfailon = "never"', 2, "did you mean `fail-on`"),
        ("settings", 'output = "report.pdf"', 1, ".html"),
        ("settings", "jobs = 0", 1, "from 1"),
        ("settings", 'debuginfod = "http://localhost"', 1, "unknown key"),
        ("settings", 'baseline = "http://localhost/old.json"', 1, "only local files"),
        ("settings", 'output = "../index.html"', 1, "outside this file's folder"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_its_remedy(kind, text, line, says):
    with pytest.raises(UsageError) as caught:
        LOADERS[kind](written(text))
    assert caught.value.message.startswith(f"file.toml:{line}: ")
    assert says in f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize("option", ["--policy", "--waivers", "--config"])
def test_a_bad_or_absent_file_exits_2_before_any_input_is_read(cli, option):
    done = cli("absent.rpm", option, written("nonsense = 1"))
    assert (done.status, "file.toml:1: unknown key `nonsense`" in done.err) == (2, True)
    assert cli("absent.rpm", option, "absent.toml").status == 2


def test_an_endless_or_bottomless_file_is_refused():
    with open("huge.toml", "wb") as file:
        file.truncate(MAX_DOCUMENT_BYTES + 1)
    with pytest.raises(UsageError, match="at most"):
        load_policy("huge.toml")
    with pytest.raises(UsageError, match=r"nested too deeply|not valid TOML"):
        load_policy(written("flags = " + "[" * 100_000))


@pytest.mark.parametrize("kind", LOADERS)
@settings(max_examples=120)
@given(data=st.data())
def test_a_damaged_file_raises_only_usage_errors(kind, data):
    raw = sample(kind).encode()
    start = data.draw(st.integers(0, len(raw)))
    end = data.draw(st.sampled_from([start, start + 1, start + 9, len(raw)]))
    junk = st.binary(max_size=3) | st.sampled_from(
        [b"[", b"]", b'"', b"\n", b".", b"={}", b"\\u0000", b"[[a]]"]
    )
    Path("file.toml").write_bytes(raw[:start] + data.draw(junk) + raw[end:])
    with contextlib.suppress(UsageError):
        assert LOADERS[kind]("file.toml") is not None


def test_every_threshold_can_be_set_and_is_documented():
    for field in dataclasses.fields(Thresholds):
        key = field.name.replace("_", "-")
        thresholds = load_policy(written(f"thresholds.{key} = 3")).requirements("s390x").thresholds
        assert getattr(thresholds, field.name) == 3
        assert re.search(
            rf"`{key}`[^|]*\|[^|]*\b{field.default}\b", (ROOT / "docs/reference/policies.md").read_text()
        )


def test_every_example_in_the_docs_loads():
    pages = "".join(page.read_text() for page in sorted((ROOT / "docs").rglob("*.md")))
    examples = re.findall(r"```toml\n# (\S*(?:policy|waivers|unwind-audit)\.toml)\n(.*?)```", pages, re.S)
    assert len(examples) >= len(LOADERS)
    for name, text in examples:
        written(text, name)
    for name, text in examples:
        kind = "waivers" if "waiver" in tomllib.loads(text) else "policy"
        assert LOADERS["settings" if name == "unwind-audit.toml" else kind](written(text, name))
