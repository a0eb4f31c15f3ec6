"""`diff --timings`, on the files of hyperfine and pyperf."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import needs
from support.proposals import side
from support.results import save


@pytest.fixture
def timed(cli):
    sides = save(side(()), "before.json"), save(side(["libmid"]), "after.json")
    return lambda *arguments: cli("diff", *sides, "--timings", *arguments)


def hyperfine(path, exit_codes=(0,), **times):
    results = [{"command": name, "times": each, "exit_codes": exit_codes} for name, each in times.items()]
    Path(path).write_text(json.dumps({"results": results}))
    return path


def test_the_interval_is_welchs(timed):
    old = hyperfine("old.json", a=[0.98, 1.0, 1.02, 1.0], b=[2.0, 2.0])
    new = hyperfine("new.json", b=[2.0, 2.0], a=[1.078, 1.1, 1.122, 1.1])
    b, a = timed(old, new, "--format", "json").json["timings"]
    # Each side has a standard error of 0.8165% and 3 degrees of freedom. Student's t for 6 is 2.447.
    assert [a[key] for key in ("change", "low", "high")] == pytest.approx([10, 6.935, 13.152], abs=0.005)
    assert [b[key] for key in ("name", "change", "low", "high")] == ["b", 0, 0, 0]


def test_every_format_gives_the_timings_and_the_proposal_a_chart(timed):
    old = hyperfine("old.json", a=[0.98, 1.0, 1.02, 1.0], b=[2.0, 2.0])
    new = hyperfine("new.json", b=[2.0, 2.0], a=[1.078, 1.1, 1.122, 1.1])
    done = timed(old, new, "-o", "c.wiki", "-o", "c.html", "-o", "c.md", "-o", "c.csv")
    for text in (done.out, Path("c.html").read_text(), Path("c.md").read_text().replace("\\", "")):
        assert "+4.9% (geometric mean of 2 benchmarks" in " ".join(text.split()) and "+6.9% to +13.2%" in text
    assert "10.0,6.935,13.152" in Path("c.csv").read_text()
    titles = ElementTree.parse("c-timings-1.svg").iter("{http://www.w3.org/2000/svg}title")
    assert "a: +10.0% (+6.9% to +13.2%)" in [title.text for title in titles]


def test_files_of_real_hyperfine_with_a_failed_run(timed):
    for name, second in (("old.json", "true"), ("new.json", "false")):
        options = ["-N", "--runs=3", "--ignore-failure", f"--export-json={name}", "-n", "good", "-n", "bad"]
        subprocess.run([needs.tool("hyperfine"), *options, "true", second], check=True, capture_output=True)
    done = timed("old.json", "new.json", "--format", "json")
    old, new = (json.loads(Path(name).read_text())["results"][0]["mean"] for name in ("old.json", "new.json"))
    assert [(each["name"], each["change"]) for each in done.json["timings"]] == [
        ("good", pytest.approx(100 * (new / old - 1), abs=0.001))
    ]
    assert (done.status, done.json["new"]["problems"][0]["message"]) == (
        3,
        "bad failed in 3 of 3 runs, and is left out",
    )


def test_files_of_real_pyperf_count_each_process_once(timed):
    pyperf = pytest.importorskip("pyperf", reason="needs pyperf")
    for name in ("old.json", "new.json.gz"):
        options = [
            "--processes=2",
            "--values=2",
            "--warmups=1",
            "--loops=100",
            "--name=sum",
            "--output",
            name,
        ]
        subprocess.run(
            [sys.executable, "-m", "pyperf", "timeit", *options, "sum(range(9))"],
            check=True,
            capture_output=True,
        )
    old, new = (pyperf.Benchmark.load(name).mean() for name in ("old.json", "new.json.gz"))
    (found,) = timed("old.json", "new.json.gz", "--format", "json").json["timings"]
    assert (found["name"], found["old_runs"]) == ("sum", 2)
    assert found["change"] == pytest.approx(100 * (new / old - 1), abs=0.001)


def test_a_benchmark_on_one_side_is_named(timed):
    old, new = hyperfine("old.json", a=[1, 2], gone=[1, 2]), hyperfine("new.json", a=[1, 2], added=[1, 2])
    done = timed(old, new)
    assert "Only old.json has gone" in done.out and "Only new.json has added" in done.out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "cannot read the timings: No such file"),
        ('{"results": [{"command": "a", "ti', "the timings are damaged"),
        ("[" * 100_000, "the timings are damaged"),
        ('{"schema_version": 1}', "not what hyperfine or pyperf writes"),
        ('{"results": [{"command": "a", "times": [null]}]}', "not what hyperfine or pyperf writes"),
        ('{"results": []}', "it holds no benchmark"),
        ('{"results": [{"command": "b", "times": [1, 2]}]}', "no timed benchmark in common with old.json"),
        ('{"results": [{"command": "a", "times": [1]}]}', "a has fewer than two runs"),
        ('{"results": [{"command": "a", "times": [1, NaN]}]}', "a has a run with no usable time"),
        ('{"results": [{"command": "a", "times": [1, 2], "exit_codes": [0, null]}]}', "a failed in 1 of 2"),
        (
            '{"benchmarks": [{"runs": [{"values": [9]}]}], "metadata": {"name": "a", "unit": "byte"}}',
            "no timed benchmark in common",
        ),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_and_the_rest_is_still_compared(timed, text, words):
    if text:
        Path("bad.json").write_text(text)
    old = hyperfine("old.json", a=[1, 2])
    done = timed(old, "bad.json", "--timings", old, old, "--format", "json")
    (problem,) = done.json["new"]["problems"]
    assert (done.status, problem["input"], len(done.json["timings"])) == (3, "bad.json", 1)
    assert words in problem["message"]
