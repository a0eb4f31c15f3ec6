"""HTTP requests, with time-outs, bounded retries and failover between mirrors."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from unwind_audit.auditor.system.environment import seconds
from unwind_audit.errors import LimitExceeded, UnreadableInput
from unwind_audit.release import VERSION

TIMEOUT_VARIABLE = "UNWIND_AUDIT_HTTP_TIMEOUT"
MAX_SILENCE_SECONDS = 30
MAX_ROUNDS = 4  # Through all mirrors.
MAX_RETRY_AFTER_SECONDS = 120
MAX_REDIRECTS = 10
MAX_REPLY_BYTES = 64 << 20  # Of what is read whole: repomd.xml, a metalink, the answer of an API.
# After this many requests in a row have failed for good, a server is left alone for a while. Otherwise
# one that has gone away would cost every remaining package its full share of time-outs.
MAX_FAILURES_IN_A_ROW = 5
_REST_SECONDS = 60
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_MISSING = (404, 410)
_SMALL_BODY = 1 << 16

BROKEN = (OSError, urllib3.exceptions.HTTPError)  # requests' own errors are OSErrors.


class Refused(UnreadableInput):
    """A server's final answer, other than the file."""

    status = 0
    body = b""


class NotFound(Refused):
    pass


class _Transient(UnreadableInput):
    retry_after = 0.0


@dataclass(slots=True)
class _Server:
    faults: int = 0  # Mirrors with fewer come first.
    failures_in_a_row: int = 0
    rests_until: float = 0


_servers: dict[str, _Server] = {}
_of_thread = threading.local()


def timeout() -> float:
    return seconds(TIMEOUT_VARIABLE, MAX_SILENCE_SECONDS)


def blame(url: str) -> None:
    """Moves a mirror behind those that have served us better."""
    _server(url).faults += 1


def pause(failures: int) -> None:
    time.sleep(min(0.25, timeout() / 50) * 2**failures)


def request(
    urls: Sequence[str],
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
) -> tuple[str, requests.Response]:
    """The first of the equivalent `urls` to answer, and its response, unread. The caller closes that."""
    errors: dict[str, UnreadableInput] = {}
    hopeful = sorted(urls, key=lambda url: _server(url).faults)
    for round_ in range(MAX_ROUNDS):
        if round_:
            _wait(round_, [errors[url] for url in hopeful])
        for url in hopeful:
            try:
                return url, _send(url, method, headers, body)
            except UnreadableInput as error:
                errors[url] = error
        if not (hopeful := [url for url in hopeful if isinstance(errors[url], _Transient)]):
            break
    for url in hopeful:
        server = _server(url)
        server.failures_in_a_row += 1
        if server.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            server.rests_until = time.monotonic() + _REST_SECONDS
    # A file counts as missing only if every mirror says so.
    worst = min(errors.values(), key=lambda error: isinstance(error, NotFound))
    if isinstance(worst, _Transient):
        raise UnreadableInput(f"{worst.message} (tried {MAX_ROUNDS} times)", "run again to resume")
    raise worst


def probe(url: str) -> tuple[int, str]:
    """The size and the revision of a file, without its contents."""
    try:
        _, response = request([url], "HEAD")
    except NotFound:
        raise
    except Refused:  # Some servers take only GET, as does a link that was signed for it.
        _, response = request([url])
    with response:
        return length(response) or 0, revision(response)


def length(response: requests.Response) -> int | None:
    text = response.headers.get("Content-Length", "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def revision(response: requests.Response) -> str:
    """What changes whenever the file does; empty if the server offers nothing of the kind."""
    tag, modified = response.headers.get("ETag", ""), response.headers.get("Last-Modified", "")
    if modified and modified == response.headers.get("Date"):  # It may change again within this second.
        return ""
    return f"{tag} {modified}".strip()


def call(url: str, body: bytes | None = None) -> bytes:
    """The whole of a small reply. With an XML `body`, a POST, which must be safe to repeat."""
    return call_any([url], body)[1]


def call_any(urls: Sequence[str], body: bytes | None = None) -> tuple[str, bytes]:
    """As `call`, from the first of the equivalent `urls` to answer."""
    method, headers = ("GET", None) if body is None else ("POST", {"Content-Type": "text/xml"})
    for failures in range(1, MAX_ROUNDS + 1):
        url, response = request(urls, method, headers, body)
        with response:
            try:
                return url, _whole(Body(response))
            except BROKEN as error:
                cause = describe(error)
        blame(url)
        if failures < MAX_ROUNDS:
            pause(failures)
    raise UnreadableInput(f"{cause} (tried {MAX_ROUNDS} times)")


class Body:
    """Reads a response as it arrives. One that only trickles counts as timed out."""

    MIN_BYTES_PER_SECOND = 1024

    def __init__(self, response: requests.Response) -> None:
        self.response = response
        self._credit = 2 * timeout()

    def read(self, size: int) -> bytes:
        started = time.monotonic()
        data: bytes = self.response.raw.read1(size, decode_content=False)
        self._credit += len(data) / self.MIN_BYTES_PER_SECOND - (time.monotonic() - started)
        self._credit = min(self._credit, 2 * timeout())
        if data and self._credit < 0:
            raise TimeoutError
        return data


def describe(error: BaseException) -> str:
    """The cause in a few words. The libraries' own messages quote URLs and object addresses."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        if isinstance(cause, UnreadableInput):
            break
        causes.append(cause)
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return "timed out"
    proxy = "proxy: " if isinstance(error, requests.exceptions.ProxyError) else ""
    reasons = [cause.strerror for cause in causes if isinstance(cause, OSError) and cause.strerror]
    return proxy + (str(reasons[-1]) if reasons else "the connection broke")


def _whole(body: Body) -> bytes:
    data = bytearray()
    while piece := body.read(1 << 20):
        data += piece
        if len(data) > MAX_REPLY_BYTES:
            raise LimitExceeded(f"the reply is longer than {MAX_REPLY_BYTES >> 20} MiB")
    return bytes(data)


def _server(url: str) -> _Server:
    try:
        return _servers.setdefault(urlsplit(url).netloc, _Server())
    except ValueError:
        return _Server()


def _wait(round_: int, errors: list[UnreadableInput]) -> None:
    if asked := max(error.retry_after for error in errors if isinstance(error, _Transient)):
        time.sleep(asked)
    else:
        pause(round_)


def _send(url: str, method: str, headers: Mapping[str, str] | None, body: bytes | None) -> requests.Response:
    server = _server(url)
    if time.monotonic() < server.rests_until:
        raise UnreadableInput("not tried, since its server keeps failing", "run again to resume")
    try:
        response = _session().request(method, url, headers=headers, data=body, stream=True, timeout=timeout())
    except requests.TooManyRedirects as error:
        raise UnreadableInput(f"more than {MAX_REDIRECTS} redirects") from error
    except ValueError as error:  # The session has no adapter for `file:` or any other scheme.
        raise UnreadableInput("the address, or one that it redirects to, is not a valid HTTP URL") from error
    except requests.exceptions.SSLError as error:
        raise UnreadableInput(
            describe(error), "REQUESTS_CA_BUNDLE names other certificate authorities"
        ) from error
    except BROKEN as error:
        server.faults += 1
        raise _Transient(describe(error)) from None
    if response.status_code in (200, 206):
        server.failures_in_a_row = 0
        return response
    with response:
        server.faults += 1
        raise _refusal(response)


def _refusal(response: requests.Response) -> UnreadableInput:
    status = response.status_code
    message = f"HTTP {status}"
    with suppress(ValueError):
        message += f" {HTTPStatus(status).phrase}"
    if status in _TRANSIENT:
        transient = _Transient(message)
        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            transient.retry_after = urllib3.Retry().parse_retry_after(
                response.headers.get("Retry-After", "0")
            )
        if transient.retry_after > MAX_RETRY_AFTER_SECONDS:
            return UnreadableInput(
                f"{message}: come back in {transient.retry_after:.0f} s", "run again to resume"
            )
        return transient
    refused = (NotFound if status in _MISSING else Refused)(message)
    refused.status = status
    with suppress(*BROKEN):
        refused.body = response.raw.read1(_SMALL_BODY, decode_content=False)
    return refused


def _session() -> requests.Session:
    if not hasattr(_of_thread, "session"):
        session = requests.Session()
        session.max_redirects = MAX_REDIRECTS
        session.headers.update({"User-Agent": f"unwind-audit/{VERSION}", "Accept-Encoding": "identity"})
        session.hooks["response"].append(_skip_redirect_body)
        _of_thread.session = session
    found: requests.Session = _of_thread.session
    return found


def _skip_redirect_body(response: requests.Response, **_: Any) -> None:
    # requests would read it into memory, however long it is.
    if response.is_redirect:
        size = length(response)
        if size is None or size > _SMALL_BODY or "Content-Encoding" in response.headers:
            response.raw.close()
