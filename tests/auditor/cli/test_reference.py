"""What is generated from the commands: docs/reference/commands.md, the manual page and shell completion."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support import needs
from unwind_audit.auditor.cli.group import COMMANDS
from unwind_audit.release import VERSION
from unwind_audit.unwind.tables import cfi


def test_the_command_reference_is_current():
    script = runpy.run_path(str(needs.ROOT / "scripts/generate_command_reference.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/generate_command_reference.py"


def test_groff_sets_the_manual_page_without_a_warning(cli):
    command = [needs.tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"]
    done = subprocess.run(command, input=cli("man").out, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    for words in (*(f"unwind-audit {name} [OPTIONS]" for name in COMMANDS), "--fail-on", "EXIT STATUS"):
        assert words in done.stdout


@pytest.mark.parametrize(("typed", "offered"), [("wai", "waivers"), ("audit --basel", "--baseline")])
def test_bash_completes_commands_and_options(cli, typed, offered):
    program = Path(sys.executable).with_name("unwind-audit")
    script = f"""{cli("completion", "bash").out}
        COMP_WORDS=(unwind-audit {typed}) COMP_CWORD={len(typed.split())}
        _unwind_audit_completion {program}
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run([needs.tool("bash"), "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [offered]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_their_own_script(cli, shell):
    assert f"_UNWIND_AUDIT_COMPLETE={shell}_complete" in cli("completion", shell).out


def test_version_says_whether_the_install_is_compiled(cli):
    state = "not compiled" if cfi.__file__.endswith(".py") else "compiled"
    assert cli("--version").out.startswith(f"unwind-audit {VERSION} ({state}")


@pytest.mark.parametrize("command", [[], ["doctor"]])
def test_help_prints_what_the_option_prints_and_audits_nothing(cli, command):
    done = cli("help", *command)
    assert (done.status, done.out) == (0, cli(*command, "--help").out)
    assert not list(Path().iterdir())


def test_mistyped_command_is_no_input_unless_such_a_path_exists(cli):
    done = cli("docter", "perf.data")
    assert done.status == 2
    assert "Did you mean 'doctor'?" in done.err
    Path("docter").mkdir()
    assert "Did you mean" not in cli("docter").err
