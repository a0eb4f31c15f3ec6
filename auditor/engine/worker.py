"""Implements a worker process, and the messages between it and its parent."""

import select
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from unwind_audit.auditor.engine.job import attempt
from unwind_audit.auditor.store.pickling import pack, unpack
from unwind_audit.auditor.system.process import collect_seldom, signal_when_closed

_LENGTH_BYTES = 8


def send(channel: socket.socket, message: object) -> None:
    data = pack(message)
    channel.sendall(len(data).to_bytes(_LENGTH_BYTES) + data)


def receive(channel: socket.socket) -> Any:
    """Returns the next message. Unpickling is safe, since both ends of the channel are this program."""
    return unpack(_read(channel, int.from_bytes(_read(channel, _LENGTH_BYTES))))


def _read(channel: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (piece := channel.recv(min(size - len(data), 1 << 20))):
            raise ConnectionError("the other end is gone")
        data += piece
    return data


def serve(descriptor: int) -> None:
    """Takes lists of jobs, and answers each job as it ends, so that the parent knows which one is running."""
    _die_with_parent()
    collect_seldom()
    with socket.socket(fileno=descriptor) as channel, suppress(ConnectionError):
        channel.setblocking(True)
        while True:
            jobs = receive(channel)
            send(channel, None)  # The first job's time starts now.
            for job in jobs:
                send(channel, attempt(job))


def _die_with_parent() -> None:
    # Standard input is a pipe that the parent holds open and never writes. However the parent ends, the
    # kernel then sends SIGIO, whose default action ends us even inside compiled code.
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
    signal_when_closed(0, signal.SIGIO)
    if select.select([0], [], [], 0)[0]:
        sys.exit()
