"""A network namespace that has only loopback, for a server that cannot be told where to listen."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from support import needs

# Brings `lo` up (SIOCSIFFLAGS, IFF_UP), and keeps the namespace until its input is closed.
_HOLDER = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print("ready", flush=True)
sys.stdin.read()
"""


@contextmanager
def private_network():
    """Gives the words to put before a command that is to run inside. Skips where namespaces are refused."""
    command = [needs.tool("unshare"), "--user", "--map-root-user", "--net", sys.executable, "-c", _HOLDER]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if holder.stdout.readline() != "ready\n":
            pytest.skip(f"needs a network namespace: {holder.stderr.read().strip()}")
        yield [needs.tool("nsenter"), f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
