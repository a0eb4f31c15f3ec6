"""Jobs for testing engines. Worker processes import them from here."""

import hashlib
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.sources.opening import open_ref
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.facts.package import PackageFacts, PackageKind


@dataclass(frozen=True)
class ObedientJob:
    """Does what the first word of its file says, and notes each run in `log` as `NAME PID`."""

    refs: tuple[Ref, ...]
    log: str
    purpose: str = "obey"
    gives = PackageFacts

    def run(self):
        with open_ref(self.refs[0]) as file:
            data = file.read()
        name = data.split()[0].decode()
        with open(self.log, "a") as log:
            log.write(f"{name} {os.getpid()}\n")
        if name == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        elif name == "hang" and not os.path.exists(self.log + ".go"):
            time.sleep(120)
        elif name.startswith("slow"):
            time.sleep(0.05)
        elif name == "bad":
            raise MalformedInput("it is bad", "mend it")
        elif name == "bug":
            raise KeyError("oops")
        elif name == "fickle":
            Path(self.refs[0].location).write_text("steady")
        return PackageFacts(
            PackageKind.RPM, name, "s390x", digest="sha256:" + hashlib.sha256(data).hexdigest()
        )


def obedient_jobs(folder, words):
    """One file and one job for each word."""
    folder = Path(folder).absolute()
    folder.mkdir(exist_ok=True)
    jobs = []
    for number, word in enumerate(words):
        (path := folder / f"{number}.rpm").write_text(word)
        jobs.append(ObedientJob((Ref(str(path), Kind.RPM),), str(folder / "log")))
    return jobs


def outcomes(engine, jobs):
    """In the order of the jobs."""
    ended = dict(engine.run(jobs, "Scanning"))
    return [ended[number] for number in range(len(jobs))]


def runs(folder):
    """(name, pid) of each run so far."""
    log = Path(folder, "log")
    lines = log.read_text().splitlines() if log.exists() else []
    return [(name, int(pid)) for name, pid in map(str.split, lines)]


def engine_script(folder, words):
    """The command of a script that runs those jobs with the cache, adding a line to `progress` for each."""
    Path("script.py").write_text(f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from support.jobs import obedient_jobs
from unwind_audit.auditor.engine import Engine

class Lines:
    def start(self, *_): self.file = open({folder!r} + "/progress", "w")
    def advance(self, _): print(file=self.file, flush=True)
    def finish(self): self.file.close()

with Engine(1, progress=Lines()) as engine:
    list(engine.run(obedient_jobs({folder!r}, {words!r}), "Scanning"))
""")
    return [sys.executable, "script.py"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def until(condition, patience=90):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
