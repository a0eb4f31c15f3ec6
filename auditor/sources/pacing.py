"""Holds a whole reply to the time-out. That of requests is of silence, so a trickle would never meet it."""

import http.client
import io
import socket
import time
from functools import cache
from typing import TYPE_CHECKING, Any

from requests.adapters import HTTPAdapter

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MIN_BYTES_PER_SECOND = 1024  # Of a body.
_TIMEOUTS_IN_CREDIT = 2


class PacedAdapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _paced(type(pool).ConnectionCls)
        return pool


@cache
def _paced(connection: type) -> type:
    return type(connection.__name__, (connection,), {"response_class": _Response})


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self._reader = _Reader(self.fp.detach(), _TIMEOUTS_IN_CREDIT * (sock.gettimeout() or 0))
        self.fp = io.BufferedReader(self._reader)

    def begin(self) -> None:
        super().begin()
        self._reader.start_body()


class _Reader(io.RawIOBase):
    """Times out a slow reply. Waiting spends a credit of seconds, which only a body's bytes earn back."""

    def __init__(self, raw: io.RawIOBase, credit: float) -> None:
        self._raw = raw
        self._credit = self._most = credit
        self._seconds_per_byte = 0.0

    def start_body(self) -> None:
        self._credit, self._seconds_per_byte = self._most, 1 / MIN_BYTES_PER_SECOND

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._raw.fileno()

    def readinto(self, buffer: "WriteableBuffer") -> int:
        started = time.monotonic()
        count = self._raw.readinto(buffer) or 0
        earned = count * self._seconds_per_byte - (time.monotonic() - started)
        self._credit = min(self._credit + earned, self._most)
        if count and self._credit < 0:
            raise TimeoutError
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()
