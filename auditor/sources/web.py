"""Makes HTTP requests, with time-outs, bounded retries and failover between mirrors."""

import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from unwind_audit.auditor.inputs.access import Access
from unwind_audit.auditor.sources.pacing import PacedAdapter
from unwind_audit.auditor.system.process import seconds
from unwind_audit.errors import LimitExceeded, UnreadableInput
from unwind_audit.release import VERSION

USER_AGENT = f"unwind-audit/{VERSION}"
TIMEOUT_VARIABLE = "UNWIND_AUDIT_HTTP_TIMEOUT"
MAX_SILENCE_SECONDS = 30
MAX_ROUNDS = 4  # The first goes through all mirrors.
MAX_MIRRORS_RETRIED = 5
MAX_RETRY_AFTER_SECONDS = 120
MAX_REDIRECTS = 10
MAX_REPLY_BYTES = 64 << 20  # Of what is read whole: repomd.xml, a metalink, the answer of an API.
# After this many requests in a row have failed for good, a server is left alone for a while. Otherwise
# one that has gone away would cost every remaining package its full share of time-outs.
MAX_FAILURES_IN_A_ROW = 5
_REST_SECONDS = 60
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_MISSING = (404, 410)
NOT_THERE = (403, *_MISSING)  # Object stores answer 403 for a key that they do not have.
_SMALL_BODY = 1 << 16
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_BOT_FILTERS = {
    "go-away": (b"/cmd/go-away/",),  # First, since it can borrow Anubis's looks.
    "Anubis": (b"anubis_challenge", b"anubis_version", b"/.within.website/"),
    "Cloudflare": (b"_cf_chl_opt",),
}

BROKEN = (OSError, urllib3.exceptions.HTTPError)  # requests' own errors are OSErrors.


class Refused(UnreadableInput):
    """Reports a server's final answer, where that is not the file."""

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


class Reply:
    """Holds a response whose body is read as it arrives."""

    def __init__(self, response: requests.Response) -> None:
        self.status, self.headers, self.close = response.status_code, response.headers, response.close
        self._raw = response.raw
        self._ahead = b""

    def read(self, size: int) -> bytes:
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return data or self._raw.read1(size, decode_content=False) or b""

    def start(self) -> bytes:
        """Returns the first bytes of the body, or much of a web page, and leaves them unread."""
        data = self.read(_SMALL_BODY)
        while _WEB_PAGE.match(data) and len(data) < _SMALL_BODY and (more := self.read(_SMALL_BODY)):
            data += more
        self._ahead = data
        return data

    @property
    def length(self) -> int | None:
        return _length(self.headers)

    @property
    def revision(self) -> str:
        """Returns what changes whenever the file does, or nothing if the server offers no such thing."""
        tag, modified = self.headers.get("ETag", ""), self.headers.get("Last-Modified", "")
        if modified and modified == self.headers.get("Date"):  # It may change again within this second.
            return ""
        return f"{tag} {modified}".strip()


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
    access: Access | None = None,
) -> tuple[str, Reply]:
    """Returns the first of the equivalent `urls` to answer, and its reply, unread. The caller closes that."""
    errors: dict[str, UnreadableInput] = {}
    hopeful = sorted(urls, key=lambda url: _server(url).faults)
    for round_ in range(MAX_ROUNDS):
        if round_:
            _wait(round_, [errors[url] for url in hopeful])
        for url in hopeful:
            try:
                return url, _send(url, method, headers, body, access)
            except UnreadableInput as error:
                errors[url] = error
        hopeful = [url for url in hopeful if isinstance(errors[url], _Transient)][:MAX_MIRRORS_RETRIED]
        if not hopeful:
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


def probe(url: str, method: str = "HEAD") -> tuple[int, str]:
    """Returns the size and the revision of a file, without downloading it."""
    try:
        _, reply = request([url], method)
    except Refused as error:
        if method == "GET" or isinstance(error, NotFound):
            raise
        return probe(url, "GET")  # Some servers take nothing else, nor does a link that was signed for it.
    with closing(reply):
        return reply.length or 0, reply.revision


def call(url: str, body: bytes | None = None, access: Access | None = None) -> bytes:
    """Returns the whole of a small reply. With an XML `body`, a POST, which must be safe to repeat."""
    return call_any([url], body, access)[1]


def call_any(
    urls: Sequence[str], body: bytes | None = None, access: Access | None = None
) -> tuple[str, bytes]:
    """Returns the first of the equivalent `urls` to answer, and what `call` returns for it."""
    method, headers = ("GET", None) if body is None else ("POST", {"Content-Type": "text/xml"})
    for failures in range(1, MAX_ROUNDS + 1):
        url, reply = request(urls, method, headers, body, access)
        with closing(reply):
            try:
                return url, _whole(reply)
            except BROKEN as error:
                cause = describe(error)
        blame(url)
        if failures < MAX_ROUNDS:
            pause(failures)
    raise UnreadableInput(f"{cause} (tried {MAX_ROUNDS} times)")


def describe(error: BaseException) -> str:
    """Returns the cause in a few words. The libraries' own messages quote URLs and object addresses."""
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


def _length(headers: Mapping[str, str]) -> int | None:
    text = headers.get("Content-Length", "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def _whole(reply: Reply) -> bytes:
    data = bytearray()
    while piece := reply.read(1 << 20):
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


def _send(
    url: str, method: str, headers: Mapping[str, str] | None, body: bytes | None, access: Access | None
) -> Reply:
    server = _server(url)
    if time.monotonic() < server.rests_until:
        raise UnreadableInput("not tried, since its server keeps failing", "run again to resume")
    try:
        response = _session().request(
            method, url, headers=headers, data=body, stream=True, timeout=timeout(), **_settings(access)
        )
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
    reply = Reply(response)
    try:
        _check(reply)
    except UnreadableInput:
        server.faults += 1
        reply.close()
        raise
    server.failures_in_a_row = 0
    return reply


def _settings(access: Access | None) -> dict[str, Any]:
    """Returns the arguments of a request that make it follow `access`."""
    if access is None:
        return {}
    if not access.verify:  # The listing warns of this once.
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    return {
        "proxies": {} if access.proxy is None else dict.fromkeys(("http", "https"), access.proxy),
        "verify": access.verify,
        "cert": access.certificate,
        "auth": access.login and tuple(part.encode() for part in access.login),
    }


def _check(reply: Reply) -> None:
    succeeded, start = reply.status in (200, 206), b""
    if not succeeded or "html" in reply.headers.get("Content-Type", "html"):
        try:
            start = reply.start()
        except BROKEN as error:
            if succeeded:
                raise _Transient(describe(error)) from None
    _check_for_bot_filter(reply.headers, start)
    if not succeeded:
        raise _refusal(reply, start)


def _check_for_bot_filter(headers: Mapping[str, str], start: bytes) -> None:
    """Raises if the body starts like the page that a bot filter sends, often with status 200."""
    page = start if _WEB_PAGE.match(start) else b""
    found = (name for name, marks in _BOT_FILTERS.items() if any(mark in page for mark in marks))
    if name := "Cloudflare" if headers.get("cf-mitigated") == "challenge" else next(found, ""):
        raise UnreadableInput(
            f"a bot filter ({name}) answered in place of the server",
            f"ask its administrators to admit the User-Agent {USER_AGENT}, or audit downloaded packages",
        )


def _refusal(reply: Reply, body: bytes) -> UnreadableInput:
    status = reply.status
    message = f"HTTP {status}"
    with suppress(ValueError):
        message += f" {HTTPStatus(status).phrase}"
    if status in _TRANSIENT:
        transient = _Transient(message)
        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            transient.retry_after = urllib3.Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
        if transient.retry_after > MAX_RETRY_AFTER_SECONDS:
            return UnreadableInput(
                f"{message}: come back in {transient.retry_after:.0f} s", "run again to resume"
            )
        return transient
    refused = (NotFound if status in _MISSING else Refused)(message)
    refused.status, refused.body = status, body
    return refused


def _session() -> requests.Session:
    if not hasattr(_of_thread, "session"):
        session = requests.Session()
        session.max_redirects = MAX_REDIRECTS
        session.headers.update({"User-Agent": USER_AGENT, "Accept-Encoding": "identity"})
        for scheme in ("http://", "https://"):
            session.mount(scheme, PacedAdapter())
        session.hooks["response"].append(_skip_redirect_body)
        _of_thread.session = session
    found: requests.Session = _of_thread.session
    return found


def _skip_redirect_body(response: requests.Response, **_: Any) -> None:
    # requests would read it into memory, however long it is.
    if response.is_redirect:
        size = _length(response.headers)
        if size is None or size > _SMALL_BODY or "Content-Encoding" in response.headers:
            response.raw.close()
