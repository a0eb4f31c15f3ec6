"""Writes a shell script that times workloads with hyperfine, on a machine that need not have this tool."""

from collections.abc import Sequence
from shlex import quote

from unwind_audit.auditor.record.guest.workload import Workload

_START = """\
#!/bin/sh
# usage: sh THIS_FILE TIMINGS.json [OPTION OF HYPERFINE]...
# Times workloads with the programs that are installed here, for `unwind-audit diff --timings`.
set -eu
: "${1:?name the JSON file to write}"

# A set-up may start a service. In namespaces of its own, that cannot meet the machine's, and ends with us.
if [ $$ != 1 ]; then
    exec unshare --map-root-user --mount --net --pid --fork --kill-child --mount-proc sh "$0" "$@"
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for folder in /run /var/log/journal; do
    if [ -d $folder ]; then mount -t tmpfs tmpfs $folder; fi
done
export LANG=C.UTF-8 HOME="$work" work
set -- --warmup 3 --min-runs 30 --export-json "$@"
"""
# Each run starts from a fresh copy of what the set-up left, as in a guest.
_WORKLOAD = """
mkdir "$work/{n}"
(cd "$work/{n}" && sh -ec {setup} </dev/null >/dev/null)
set -- "$@" --prepare 'rm -rf "$work/run" && cp -a "$work/{n}" "$work/run"' --command-name={name} {command}
"""


def timing_script(workloads: Sequence[Workload]) -> str:
    """Returns the script. It leaves out a workload that only `all` asked for where a program is missing."""
    parts = [_START]
    for n, workload in enumerate(workloads):
        command = quote(f'cd "$work/run"\n{workload.command}')
        part = _WORKLOAD.format(n=n, setup=quote(workload.setup), name=quote(workload.name), command=command)
        if workload.optional:
            present = " && ".join(f"command -v {quote(name)}" for name in workload.programs)
            absent = quote(f"{workload.name} is left out: it needs {', '.join(workload.programs)}")
            part = f"\nif ({present}) >/dev/null; then{part}else echo {absent} >&2; fi\n"
        parts.append(part)
    return "".join([*parts, '\nhyperfine "$@"\n'])
