"""A faulty server leads to a retry or an error, never to wrong bytes."""

import hashlib
import os
import random
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.server import corrupt, half, hang_up, stall, status
from unwind_audit.auditor.inputs.refs import Kind, Ref, shown
from unwind_audit.auditor.sources import download, web
from unwind_audit.auditor.sources.opening import open_ref, with_failover
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput, UsageError
from unwind_audit.release import VERSION

DATA = random.Random(1).randbytes(600_000)
CHECKSUM = "sha256:" + hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def ref(server):
    (server.root / "a.rpm").write_bytes(DATA)
    return Ref(f"{server.url}/a.rpm", Kind.RPM, remote=True, checksum=CHECKSUM, size=len(DATA))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("UNWIND_AUDIT_HTTP_TIMEOUT", "0.3")


def read(ref, size=-1):
    def once():
        with open_ref(ref) as file:
            return file.read(size)

    return with_failover(once)


FAULTS = {
    "HTTP 429": status(429),
    "HTTP 503": status(503),
    "the connection broke": hang_up,
    "the connection broke after 300,000 bytes": half(hang_up),
    "timed out": stall,
    "timed out after 300,000 bytes": half(stall),
    "its checksum is": corrupt,
    "it has 3 bytes": lambda request: request.reply(b"abc"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_passes_is_retried(server, ref, fault, impatient):
    server.faults["a.rpm"] = [FAULTS[fault]]
    assert read(ref) == DATA


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_stays_is_named_after_a_few_tries(server, ref, fault, impatient):
    server.routes["/a.rpm"] = FAULTS[fault]
    with pytest.raises(UnreadableInput, match=fault):
        read(ref)
    assert 2 <= len(server.seen) <= web.MAX_ROUNDS


@pytest.mark.parametrize("fault", [status(404), status(503), hang_up, half(hang_up), corrupt])
def test_another_mirror_takes_over(serve, server, ref, fault):
    server.routes["/a.rpm"] = fault
    assert read(replace(ref, mirrors=(server.url, serve().url))) == DATA
    assert len(server.seen) == 1


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes_with_or_without_ranges(server, ref, ranges):
    server.ranges, server.faults["a.rpm"] = ranges, [half(hang_up)]
    assert read(ref) == DATA
    assert [seen.headers.get("Range") for seen in server.seen] == [None, "bytes=300000-"]


def test_halves_of_two_revisions_are_never_spliced(server, ref):
    def replace_and_hang_up(request):
        request.file.write_bytes(DATA[::-1])
        hang_up(request)

    server.faults["a.rpm"] = [half(replace_and_hang_up, ETag='"old"')]
    assert read(replace(ref, checksum="")) == DATA[::-1]


def test_the_checksum_is_verified_even_if_the_reader_stops_early(server, ref):
    server.routes["/a.rpm"] = corrupt
    with pytest.raises(UnreadableInput, match="checksum"):
        read(ref, 10)


def test_damage_that_the_reader_meets_first_still_leads_to_another_copy(server, ref):
    server.faults["a.rpm"] = [lambda request: request.reply(b"x" + DATA[1:])]

    def parse():
        with open_ref(ref) as file:
            if file.read(1) != DATA[:1]:
                raise MalformedInput("bad magic")
            return "parsed"

    assert with_failover(parse) == "parsed"


def test_a_trickle_counts_as_a_stall(server, ref, impatient):
    def trickle(request):
        request.reply(b"", 200, {"Content-Length": len(DATA)})
        for byte in DATA:
            request.wfile.write(bytes([byte]))
            time.sleep(0.05)

    server.faults["a.rpm"] = [trickle]
    assert read(ref) == DATA


@pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 OK\r\nServer: ",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;",
        b"HTTP/1.1 302 Found\r\nLocation: /a.rpm\r\nContent-Length: 9999\r\n\r\n",
    ],
    ids=["headers", "chunk", "redirect"],
)
def test_no_part_of_a_reply_may_trickle(server, ref, start, monkeypatch):
    def trickle(request):
        request.wfile.write(start)
        while not request.server.closing.wait(0.02):
            request.wfile.write(b"x")

    monkeypatch.setenv("UNWIND_AUDIT_HTTP_TIMEOUT", "0.1")
    monkeypatch.setattr(web, "MAX_ROUNDS", 1)
    server.routes["/a.rpm"] = trickle
    with pytest.raises(UnreadableInput, match="timed out"):
        read(ref)


CHALLENGE = b'<!doctype html><html><head><script id="anubis_challenge" type="application/json">{}</script>'


@pytest.mark.parametrize(
    ("answer", "name"),
    [
        (lambda request: request.reply(CHALLENGE, 200, {"Content-Type": "text/html"}), "Anubis"),
        (lambda request: request.reply(CHALLENGE, 503), "Anubis"),
        (status(403, cf_mitigated="challenge"), "Cloudflare"),
    ],
)
def test_a_bot_filter_is_named_and_not_asked_again_under_another_name(server, ref, answer, name):
    server.routes["/a.rpm"] = answer
    for ask in (lambda: read(ref), lambda: web.call(ref.location, b"<methodCall/>")):
        with pytest.raises(UnreadableInput, match=rf"a bot filter \({name}\) answered"):
            ask()
    assert [seen.headers["User-Agent"] for seen in server.seen] == [f"unwind-audit/{VERSION}"] * 2


def test_another_web_page_arrives_whole(server):
    page = b"<html>" + b"a" * 200_000
    server.routes["/page"] = lambda request: request.reply(page, 200, {"Content-Type": "text/html"})
    assert web.call(server.url + "/page") == page


def test_closing_a_download_gives_up_its_rest(server, ref):
    server.routes["/a.rpm"] = half(stall)
    with open_ref(ref) as file:
        assert file.read(10) == DATA[:10]
        file.close()
    assert len(server.seen) == 1


def test_retry_after_is_honoured_up_to_a_limit(server, ref, monkeypatch):
    slept = []
    monkeypatch.setattr(web, "time", SimpleNamespace(sleep=slept.append, monotonic=time.monotonic))
    server.faults["a.rpm"] = [status(429, Retry_After=7), status(503, Retry_After="soon")]
    assert (read(ref), slept) == (DATA, [7])
    server.faults["a.rpm"] = [status(503, Retry_After=3600)]
    with pytest.raises(UnreadableInput, match="come back in 3600 s"):
        read(ref)


def test_a_server_that_keeps_failing_is_left_alone(server, ref):
    server.routes["/a.rpm"] = status(503)
    for _ in range(50):
        with pytest.raises(UnreadableInput):
            read(ref)
    assert len(server.seen) == web.MAX_FAILURES_IN_A_ROW * web.MAX_ROUNDS


def test_a_redirect_cannot_lead_to_a_local_file(server, ref):
    server.routes["/a.rpm"] = status(302, Location=(server.root / "a.rpm").as_uri())
    with pytest.raises(UnreadableInput, match="not a valid HTTP URL"):
        read(ref)


def test_the_long_body_of_a_redirect_is_not_read(server, ref):
    server.routes["/b.rpm"] = status(302, Location="/a.rpm", Content_Length=1 << 40)
    assert read(replace(ref, location=server.url + "/b.rpm")) == DATA


def test_a_loop_of_redirects_ends(server, ref):
    server.routes["/a.rpm"] = status(302, Location="/a.rpm")
    with pytest.raises(UnreadableInput, match="redirects"):
        read(ref)


def test_the_proxy_of_the_environment_is_used(serve, server, ref, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    assert read(ref) == DATA
    assert (server.seen, proxy.downloads()) == ([], ["a.rpm"])


def test_overlong_downloads_and_replies_are_refused(ref, monkeypatch):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 1000)
    monkeypatch.setattr(web, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(LimitExceeded):
        read(ref)
    with pytest.raises(LimitExceeded):
        web.call(ref.location)


def test_a_bad_timeout_is_bad_usage(ref, monkeypatch):
    monkeypatch.setenv("UNWIND_AUDIT_HTTP_TIMEOUT", "soon")
    with pytest.raises(UsageError, match="UNWIND_AUDIT_HTTP_TIMEOUT"):
        read(ref)


def test_passwords_and_tokens_are_not_shown():
    assert shown("https://me:p@ss@host/a@b?arch=s390x&token=abc") == "https://host/a@b?arch=s390x&token=***"


def test_a_fifo_is_refused_without_blocking():
    os.mkfifo("pipe.rpm")
    with pytest.raises(UnreadableInput, match="not a regular file"):
        read(Ref("pipe.rpm", Kind.RPM))


def test_a_local_file_is_held_to_its_listed_checksum():
    Path("a.rpm").write_bytes(DATA)
    assert read(Ref("a.rpm", Kind.RPM, checksum=CHECKSUM)) == DATA
    Path("a.rpm").write_bytes(DATA[1:])
    with pytest.raises(UnreadableInput, match="checksum"):
        read(Ref("a.rpm", Kind.RPM, checksum=CHECKSUM))
