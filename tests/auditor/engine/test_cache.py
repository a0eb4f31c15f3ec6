import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.jobs import obedient_jobs, outcomes, runs
from support.repos import package
from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.engine import Engine, fact_cache
from unwind_audit.auditor.store import database, version
from unwind_audit.auditor.store.cache_files import trim_cache


def run(jobs, **options):
    with Engine(2, **options) as engine:
        return outcomes(engine, jobs)


def ran():
    return [name for name, _ in runs("in")]


def database_file():
    return database.directory() / database.DATABASE


def test_a_second_run_scans_only_what_changed():
    first = run(obedient_jobs("in", ["a", "b"]))
    assert run(obedient_jobs("in", ["a", "c"]))[0] == first[0]
    assert ran() == ["a", "b", "c"]


def test_cached_facts_equal_fresh_ones_and_name_where_the_file_is_now():
    path = package(".", "alpha", good=False)
    [fresh] = pipeline.collect([str(path)], Options()).packages
    path.rename("moved.rpm")
    [cached] = pipeline.collect(["moved.rpm"], Options()).packages
    assert fresh.binaries and cached == replace(fresh, input="moved.rpm")
    assert database.usage(version.scanner_version()).entries == 1


@pytest.mark.parametrize("padding", [0, 1 << 20])
def test_a_change_in_place_is_seen_though_size_and_date_stay(padding):
    jobs = obedient_jobs("in", ["aa" + " " * padding])
    run(jobs), run(jobs)
    before = os.stat("in/0.rpm")
    with open("in/0.rpm", "r+b") as file:
        file.write(b"b")
    os.utime("in/0.rpm", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(jobs)[0].name == "ba"
    assert ran() == ["aa", "ba"]


def test_a_file_that_changes_during_its_scan_is_not_remembered():
    jobs = obedient_jobs("in", ["fickle "])
    run(jobs)
    assert database.usage(version.scanner_version()).entries == 0
    assert run(jobs)[0].name == "steady"


def test_the_purpose_and_every_file_of_a_job_are_in_its_key():
    first, second = obedient_jobs("in", ["a", "b"])
    both = replace(first, refs=first.refs + second.refs)
    for job in (first, replace(first, purpose="other"), both, both):
        run([job])
    assert len(ran()) == 3
    Path("in/1.rpm").write_text("c")
    run([both])
    assert len(ran()) == 4


def test_problems_are_not_remembered():
    jobs = obedient_jobs("in", ["bad"])
    assert run(jobs) == run(jobs)
    assert ran() == ["bad", "bad"]


def test_another_scanner_version_scans_again_and_in_time_drops_the_old_facts(monkeypatch):
    jobs = obedient_jobs("in", ["a"])
    run(jobs)
    monkeypatch.setattr(fact_cache, "scanner_version", lambda: "next")
    monkeypatch.setattr(database, "KEEP_DAYS", -1)
    run(jobs)
    assert ran() == ["a", "a"]
    assert (database.usage("next").entries, database.usage("next").other_entries) == (1, 0)


def test_the_scanner_version_follows_the_code_and_the_bundled_call_paths():
    Path("code/deep").mkdir(parents=True)
    Path("code/deep/judge.py").write_text("LIMIT = 1")
    before = version.digest_of(["code"], ["libz"])
    assert version.digest_of(["code"], ["libc"]) != before
    Path("code/deep/judge.py").write_text("LIMIT = 2")
    assert version.digest_of(["code"], ["libz"]) != before


def test_no_cache_neither_reads_nor_writes():
    jobs = obedient_jobs("in", ["a"])
    run(jobs, use_cache=False)
    assert not database.directory().exists()
    run(jobs), run(jobs, use_cache=False)
    assert len(ran()) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
    ],
)
def test_a_damaged_cache_is_rebuilt(damage):
    jobs = obedient_jobs("in", ["a"])
    first = run(jobs)
    database_file().write_bytes(damage(database_file().read_bytes()))
    assert run(jobs) == run(jobs) == first
    assert ran() == ["a", "a"]


def test_no_flipped_byte_in_the_cache_changes_an_outcome():
    jobs = obedient_jobs("in", ["a", "b"])
    expected, sound = run(jobs), database_file().read_bytes()

    @settings(max_examples=80)
    @given(st.sampled_from([at for at, byte in enumerate(sound) if byte]), st.integers(1, 255))
    def check(at, flip):
        database.clear()
        database_file().write_bytes(sound[:at] + bytes([sound[at] ^ flip]) + sound[at + 1 :])
        assert run(jobs) == expected

    check()


def test_an_entry_is_not_served_under_another_key():
    jobs = obedient_jobs("in", ["a", "b"])
    expected = run(jobs)
    with closing(sqlite3.connect(database_file())) as connection, connection:
        connection.execute("UPDATE facts SET data = (SELECT MAX(data) FROM facts)")
    assert run(jobs) == expected


def test_a_home_that_cannot_be_written_still_works(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("file/cache"))
    assert run(obedient_jobs("in", ["a"]))[0].name == "a"


def test_runs_share_the_cache_while_they_run():
    lists = [obedient_jobs(f"in{n}", [f"p{n}-{each}" for each in range(15)]) for n in range(4)]
    threads = [Thread(target=run, args=(jobs,)) for jobs in lists]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert database.usage(version.scanner_version()).entries == 60


def test_the_command_shows_and_clears_it(cli):
    assert "entries    0" in cli("cache").out and not database.directory().exists()
    run(obedient_jobs("in", ["a", "b"]))
    assert cli("cache", "show", "--format", "json").json["entries"] == 2
    assert cli("cache", "clear").out.startswith("Removed 2 entries")
    assert list(database.directory().iterdir()) == []


def test_facts_stay_within_the_bound_and_the_newest_are_kept(monkeypatch):
    monkeypatch.setenv("UNWIND_AUDIT_CACHE_MB", "1")
    facts = database.FactDatabase("scanner")
    for number in range(100):
        facts.put(b"%d" % number, 1, os.urandom(10_000))
    facts.close()
    assert 250_000 < database.usage("scanner").bytes <= 500_000
    facts = database.FactDatabase("scanner")
    assert (facts.get(b"0"), len(facts.get(b"99"))) == (None, 10_000)
    facts.close()


def test_files_stay_within_the_bound_and_those_used_last_are_kept(monkeypatch, cli):
    monkeypatch.setenv("UNWIND_AUDIT_CACHE_MB", "1")
    paths = [database.directory() / name for name in ("guests/boots/a/old", "debuginfod/b", "guests/c")]
    for used, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(200_000))
        os.utime(path, (used, used))
    trim_cache()
    assert [path.exists() for path in paths] == [False, True, True]
    cli("cache", "clear")
    assert cli("cache", "--format", "json").json["bytes"] == 0
