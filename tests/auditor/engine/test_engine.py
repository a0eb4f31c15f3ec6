import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.jobs import engine_script, is_running, obedient_jobs, outcomes, runs, until
from unwind_audit.auditor.engine import Engine
from unwind_audit.auditor.engine.job import QueuedJob, batches
from unwind_audit.reports.model.result import Problem

MANY = [f"p{number}" for number in range(40)]


def run(jobs, workers=2, **options):
    with Engine(workers, use_cache=False, **options) as engine:
        return outcomes(engine, jobs)


def test_each_outcome_names_its_job_and_workers_serve_a_second_run():
    jobs = obedient_jobs("in", MANY)
    with Engine(2, use_cache=False) as engine:
        first, second = outcomes(engine, jobs), outcomes(engine, jobs[:3])
    assert [facts.name for facts in first] == MANY
    assert second == first[:3]
    workers = {pid for _, pid in runs("in")}
    assert len(workers) == 2 and not any(map(is_running, workers))


def test_a_little_work_starts_no_worker():
    run(obedient_jobs("in", ["one"]))
    assert runs("in") == [("one", os.getpid())]


def test_each_failure_is_a_problem_of_its_own_package():
    die, bad, bug, *rest = run(obedient_jobs("in", ["die", "bad", "bug", *MANY]), workers=1)
    assert die.input.endswith("/0.rpm") and "died of signal 9" in die.message
    assert (bad.message, bad.hint) == ("it is bad", "mend it")
    assert "KeyError" in bug.message and "bug in unwind-audit" in bug.hint
    assert [facts.name for facts in rest] == MANY


def test_a_job_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setenv("UNWIND_AUDIT_JOB_TIMEOUT", "1")
    hang, *rest = run(obedient_jobs("in", ["hang", *MANY]), workers=1)
    assert "stopped after 1 s" in hang.message
    assert not any(isinstance(outcome, Problem) for outcome in rest)
    assert not is_running(dict(runs("in"))["hang"])


def test_the_current_directory_supplies_no_module_to_a_worker():
    Path("pickle.py").write_text("raise SystemExit(5)")
    assert [facts.name for facts in run(obedient_jobs("in", MANY), workers=1)] == MANY


def test_large_jobs_go_first_and_alone():
    tasks = [QueuedJob(number, None, size) for number, size in enumerate([10] * 200 + [5 << 20, 9 << 20])]
    made = list(batches(tasks, workers=1))
    assert [[task.number for task in batch] for batch in made[:2]] == [[201], [200]]
    assert len(made[2]) == 32 and sum(map(len, made)) == 202


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_and_resumes_where_it_was(stop):
    command = engine_script("in", [*(f"{name} padded" for name in MANY), "hang"])  # It has no main guard.
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
        until(lambda: "hang" in dict(runs("in")))
        until(lambda: Path("in/progress").read_text().count("\n") == len(MANY))
        parent.send_signal(stop)
    until(lambda: not any(is_running(pid) for _, pid in runs("in")))
    Path("in/log").unlink()
    Path("in/log.go").touch()
    subprocess.run(command, check=True)
    assert [name for name, _ in runs("in")] == ["hang"]


def test_the_progress_bar_shows_only_on_a_terminal():
    script = (
        "from unwind_audit.auditor.cli.progress import terminal_progress\n"
        "if bar := terminal_progress():\n"
        "    bar.start('Scanning', 3, 30); __import__('time').sleep(0.1); bar.advance(10)\n"
        "    open(0).read(); bar.finish()"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=theirs, env=environment
    ):
        os.close(theirs)
        drawn = b""
        while b"1/3" not in drawn:
            drawn += os.read(ours, 4096)
    os.close(ours)
    assert b"Scanning" in drawn
