"""`unwind-audit completion SHELL` prints a shell's completion script."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from unwind_audit.auditor.cli.group import group
from unwind_audit.auditor.cli.status import Status

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False), metavar="SHELL")
def command(shell: str) -> Status:
    """Print the completion script for bash, zsh or fish.

    \b
      unwind-audit completion bash > ~/.local/share/bash-completion/completions/unwind-audit
      unwind-audit completion zsh > "${fpath[1]}/_unwind-audit"
      unwind-audit completion fish > ~/.config/fish/completions/unwind-audit.fish
    """
    completer = _SHELLS[shell](group, {}, "unwind-audit", "_UNWIND_AUDIT_COMPLETE")
    # Not source(), which runs this machine's bash to ask for its version.
    click.echo((completer.source_template % completer.source_vars()).rstrip())
    return Status.PASSED
