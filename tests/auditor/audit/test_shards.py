import json
import shutil
from pathlib import Path

import pytest

from support import needs
from support.repos import package
from unwind_audit.auditor.audit import shards
from unwind_audit.auditor.inputs.refs import Kind, Ref


@pytest.fixture
def repo():
    for number in range(20):
        package("repo", f"p{number}", good=number > 2, source=f"s{number // 2}")
    return Path("repo")


@pytest.fixture
def split(cli):
    def run(count, *arguments):
        paths = [f"{index}.json" for index in range(1, count + 1)]
        for index, path in enumerate(paths, 1):
            assert cli(*arguments, "--shard", f"{index}/{count}", "-o", path).status in (0, 1, 3)
        return paths

    return run


def test_each_file_is_in_one_shard_with_its_source_package():
    refs = [Ref(f"{n}.rpm", Kind.RPM, name=f"p{n}", source=f"s{n % 30}") for n in range(90)]
    refs += [
        Ref(path, Kind.ELF, root) for root, path in [("a", "a/usr/bin/x"), ("b", "b/usr/lib/debug/x.debug")]
    ]
    parts = [shards.select(refs, index, 4) for index in range(1, 5)]
    assert all(parts) and sum(map(len, parts)) == len(refs)
    assert sum(len({ref.source for ref in part}) for part in parts) == 31


def test_the_result_is_the_same_for_any_workers_cache_or_sharding(repo, split, cli):
    Path("repo/broken.rpm").write_bytes(b"broken")
    whole = cli(repo, "-j", "1", "--no-cache", "--format", "json")
    assert whole.json["findings"] and whole.json["problems"]
    assert cli(repo, "-j", "2", "--format", "json") == cli(repo, "--format", "json") == whole
    for count in (1, 3):
        assert cli("merge", *reversed(split(count, repo)), "--format", "json") == whole


@pytest.mark.system
def test_recordings_are_unwound_against_all_shards(data, split, cli):
    whole = cli(data / "profiled/s390x-mixed", "--format", "json").json
    assert whole["recordings"]
    assert cli("merge", *split(3, data / "profiled/s390x-mixed"), "--format", "json").json == whole


def test_merging_packages_with_their_debug_files_reads_none_of_them(data, split, cli):
    shutil.copytree(data / "rpm-trees/after/s390x", "tree")
    whole, paths = cli("tree", "--format", "json").json, split(3, "tree")
    Path("tree").rename("gone")
    assert cli("merge", *paths, "--format", "json").json == whole


def test_a_debug_file_in_another_shard_still_names_the_culprits(data, split, cli, monkeypatch):
    tree = data / "rpm-trees/after/s390x"
    whole = cli(tree, "--format", "json").json
    monkeypatch.setattr(
        shards, "select", lambda refs, i, _: [r for r in refs if ("debug" in r.name) == (i == 1)]
    )
    assert cli("merge", *split(2, tree), "--format", "json").json == whole


def test_the_options_of_the_shards_apply_unless_merge_has_its_own(repo, split, cli):
    paths = split(2, repo, "--fail-on", "never")
    assert cli("merge", *paths).status == 0
    assert cli("merge", *paths, "--fail-on", "error").status == 1


def other_scanner(cli):
    result = json.loads(Path("2.json").read_text())
    result["shard"]["state"]["scanner"] = "0"
    Path("2.json").write_text(json.dumps(result))


FAULTS = {
    "No such file": lambda cli: Path("2.json").unlink(),
    "given twice": lambda cli: shutil.copy("1.json", "2.json"),
    "one of 3 shards": lambda cli: cli("repo", "--shard", "2/3", "--fail-on", "never", "-o", "2.json"),
    "other options": lambda cli: cli("repo", "--shard", "2/2", "-o", "2.json"),
    "other files": lambda cli: (
        package("repo", "new") and cli("repo", "--shard=2/2", "--fail-on=never", "-o2.json")
    ),
    "not the result of a shard": lambda cli: cli("repo", "-o", "2.json"),
    "another version": other_scanner,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_shard_that_is_amiss_never_passes(split, cli, fault):
    package("repo", "a")
    paths = split(2, "repo", "--fail-on", "never")
    FAULTS[fault](cli)
    done = cli("merge", *paths, "--format", "json")
    assert (done.status, done.json["passed"]) == (3, False)
    assert [problem["input"] for problem in done.json["problems"]] == ["2.json", "shard 2/2"]
    assert fault in done.json["problems"][0]["message"]


def test_shards_that_all_found_nothing_do_not_pass(split, cli):
    Path("empty").mkdir()
    assert cli("merge", *split(2, "empty")).status == 3


RELEASED = needs.ROOT / "tests/released/shard-v1.json"


def test_a_shard_of_the_first_release_still_opens(cli):
    done = cli("report", RELEASED, "--format", "json")
    assert done.json["shard"] == json.loads(RELEASED.read_text())["shard"]
    assert done.json["packages"][0]["name"] == "sample"


def test_a_shard_of_the_first_release_merges_whole_without_its_packages(cli):
    def gist(result):
        binaries = [
            (p["name"], p["digest"], b["path"], b["chain"]) for p in result["packages"] for b in p["binaries"]
        ]
        return binaries, [(f["id"], f["rule"], f["function_count"], f["fails"]) for f in result["findings"]]

    done = cli("merge", RELEASED, "--format", "json")
    assert (done.status, done.json["problems"]) == (1, [])
    assert gist(done.json) == gist(json.loads(RELEASED.read_text()))


@pytest.mark.parametrize("packages", [None, 7, [7], [{"name": "no kind"}]])
def test_a_shard_with_damaged_facts_never_passes(split, cli, packages):
    package("repo", "a")
    paths = split(2, "repo", "--fail-on", "never")
    result = json.loads(Path("2.json").read_text())
    result["shard"]["state"]["collected"]["packages"] = packages
    Path("2.json").write_text(json.dumps(result))
    done = cli("merge", *paths, "--format", "json")
    assert (done.status, done.json["problems"][0]["input"]) == (3, "2.json")
