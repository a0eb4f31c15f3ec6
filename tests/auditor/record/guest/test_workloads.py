import json
import subprocess
from pathlib import Path

import pytest

from support import needs
from unwind_audit.auditor.record.guest.workload import Workload, chosen, named_in, shipped


def test_a_workload_file_of_version_1_keeps_its_meaning():
    assert chosen([], [str(needs.ROOT / "tests/released/workload-v1.toml")]) == [
        Workload(
            name="workload-v1",
            description="Multiply matrices",
            programs=("python3", "/usr/bin/seq"),
            packages=("python3-numpy",),
            setup="echo 'import numpy; a = numpy.ones((300, 300)); a @ a' >job.py",
            command="python3 job.py",
        )
    ]


def test_one_program_needs_no_list():
    Path("bench.toml").write_text('programs = "app"\ncommand = "app x"')
    assert chosen([], ["bench.toml"]) == [Workload(name="bench", command="app x", programs=("app",))]


def test_a_shipped_command_gets_its_set_up():
    (workload,) = chosen(["journalctl  --verify"], [])
    assert (workload.name, workload.setup) == ("journalctl  --verify", shipped()["journalctl"].setup)


def test_shipped_workloads_are_valid_shell_and_list_the_program_that_they_measure():
    assert len(shipped()) >= 8
    for workload in shipped().values():
        subprocess.run([needs.tool("sh"), "-n", "-c", f"{workload.setup}\n{workload.command}"], check=True)
        assert named_in(workload.command) == [workload.programs[0]]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (("--workload", "sqlit"), "did you mean `sqlite`?"),
        (("--workload", "gone.toml"), "cannot read the workload gone.toml"),
        (("--workload", "typo.toml"), "typo.toml:2: unknown key `set-up`"),
        (("--workload", "idle.toml"), "has no `command`"),
        (("--run", " "), "the command for the guest is empty"),
        (("--run", "app", "--shard", "1/2"), "a shard cannot boot a guest"),
        (("--kernel", "vmlinuz"), "add --run or --workload"),
    ],
)
def test_a_mistake_is_named_before_anything_is_read(cli, arguments, words):
    Path("typo.toml").write_text('command = "app"\nset-up = "x"\n')
    Path("idle.toml").write_text('programs = ["app"]')
    done = cli("no-such-tree", *arguments)
    assert done.status == 2 and words in done.err


@pytest.mark.parametrize(
    "script, names",
    [
        ("A=1 app --in file | zstd -3 >/dev/null 2>&1 && sync", ["app", "zstd", "/dev/null", "sync"]),
        ("python3 -c 'import this; print(1)'", ["python3"]),
        ("timeout 5 env -i B=2 app\nbash -c 'git log'", ["timeout", "env", "app", "bash", "git"]),
        ('for n in $(seq 3); do echo "$(date)" $((n + 1)); done', ["seq", "date"]),
        ("cat >x <<'END'\nimport os\nEND\n# It's next; look\nlua x", ["cat", "lua"]),
        ("(cd x; make); wc /usr/share/dict/words 'open", ["make", "wc", "/usr/share/dict/words"]),
    ],
)
def test_programs_are_found_where_commands_stand(script, names):
    assert named_in(script) == names


def test_the_script_times_each_run_from_a_fresh_set_up(cli):
    if subprocess.run(
        [needs.tool("unshare"), "-rmnpf", "--mount-proc", "true"], capture_output=True
    ).returncode:
        pytest.skip("needs user namespaces")
    needs.tool("hyperfine")
    Path("it's.toml").write_text('setup = "echo \'a b\' >once; touch /run/mark"\ncommand = "rm once"')
    Path("time.sh").write_text(cli("workloads", "--script", "it's.toml").out)
    subprocess.run(["sh", "time.sh", "t.json", "--max-runs=30"], check=True, capture_output=True)
    (result,) = json.loads(Path("t.json").read_text())["results"]
    assert (result["command"], result["exit_codes"]) == ("it's", [0] * 30)
    assert not Path("/run/mark").exists()


def test_the_shipped_workloads_are_listed_and_their_script_is_valid_shell(cli):
    assert [line.split()[0] for line in cli("workloads").out.splitlines()] == list(shipped())
    subprocess.run([needs.tool("sh"), "-n"], input=cli("workloads", "--script").out, text=True, check=True)
