"""What `doctor` says of recordings with a known fault."""

from product import result

FAULTS = {
    "x86_64/no-callgraph/perf.data": "call-graph",
    "x86_64/regs-ip-sp/perf.data": "registers",
    "x86_64/dump-64/perf.data": "stack-dump",
    "x86_64/killed/perf.data": "file",
    "mipsel/mixed-fp/perf.data": "kernel-walker",
    "s390x/all/perf.data": "modules",  # The sysroot has no libc.
    "x86_64/debugframe/corpus.uac": "unwind-tables",
}


def doctor(data, tally):
    """Each faulty recording trips its check, and a sound one does not."""

    def statuses(name):
        path = data / "recordings" / name
        checks = result("doctor", path, "--sysroot", path.parents[1] / "sysroot")[1]["checks"]
        return {check["id"]: check["status"] for check in checks}

    sound = statuses("x86_64/all/corpus.uac")
    for name, check in FAULTS.items():
        tally.add("cause named", 100, statuses(name).get(check, "ok") != "ok", f"{name}: {check}")
        tally.add("no false alarm", 100, sound.get(check) == "ok", f"x86_64/all: {check}")
