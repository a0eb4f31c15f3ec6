"""The settings of a `.repo` file, and the secrets that it can hold."""

import base64
import ssl
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.repos import package, write_repodata
from unwind_audit.auditor.inputs.refs import Selection, shown
from unwind_audit.auditor.sources.resolve import resolve


def repo_file(text, name="my.repo"):
    Path(name).write_text(text)
    return name


def listing_of(text):
    return resolve([repo_file(text)], Selection())


@pytest.fixture
def repo(server):
    package("www", "a")
    write_repodata("www")
    return f"[r]\nbaseurl={server.url}\n"


@pytest.mark.parametrize(
    ("old", "new", "chosen"),
    [
        ("", "", "a-2 b-2"),
        ("priority=98", "", "a-1 b-2"),
        ("", "priority=100", "a-1 b-2"),
        ("", "excludepkgs=x, a", "a-1 b-2"),
        ("", "exclude=a-2*", "a-1 b-2"),
        ("", "excludepkgs=*.x86_64", "a-1"),
        ("", "excludepkgs=a-0:2-1.x86_64 b-3", "a-1 b-2"),
        ("", "includepkgs=b", "a-1 b-2"),
        ("priority=1\nexcludepkgs=a", "includepkgs=a b\nexcludepkgs=b", "a-2"),
    ],
)
def test_the_build_that_dnf_would_install_is_chosen(old, new, chosen):
    for folder, name, version in (("old", "a", "1"), ("new", "a", "2"), ("new", "b", "2")):
        package(folder, name, version=version)
        write_repodata(folder)
    here = Path.cwd().as_uri()
    listing = listing_of(f"[old]\nbaseurl={here}/old\n{old}\n[new]\nbaseurl={here}/new\n{new}\n")
    assert " ".join(sorted(f"{ref.name}-{ref.version[0]}" for ref in listing.refs)) == chosen


def test_other_settings_that_would_matter_are_named(repo, cli):
    usual = "name=R\ngpgcheck=1\nrepo_gpgcheck=0\nmetadata_expire=6h\n"
    assert cli(repo_file(repo + usual)).err == ""
    assert "my.repo [r]: these settings are ignored: cost" in cli(repo_file(repo + "cost=5\n")).err


def test_every_request_goes_through_the_proxy_and_no_login_reaches_a_result(repo, server, serve, cli):
    origin = serve("empty")
    settings = f"proxy={server.url}\nproxy_username=me\nproxy_password=s3cret$@\nusername=u\npassword=s3cret"
    done = cli(repo_file(f"[r]\nbaseurl={origin.url}\n{settings}"), "--shard", "1/1", "--format", "json")
    assert (done.status, origin.seen, server.downloads()) == (0, [], ["a-1.0-1.x86_64.rpm"])
    for seen in server.seen:
        logins = [base64.b64decode(seen.headers[key][6:]) for key in ("Proxy-Authorization", "Authorization")]
        assert logins == [b"me:s3cret$@", b"u:s3cret"]
    assert "s3cret" not in done.out


def test_proxy_none_overrides_the_environment(repo, serve, monkeypatch):
    proxy = serve("empty")
    monkeypatch.setenv("http_proxy", proxy.url)
    assert (len(listing_of(repo + "proxy=_none_").refs), proxy.seen) == (1, [])


def test_a_remote_file_chooses_neither_proxy_nor_certificate(repo, server, serve):
    proxy = serve("empty")
    repo_file(f"{repo}proxy={proxy.url}\nsslclientcert=absent.pem\n", "www/their.repo")
    listing = resolve([f"{server.url}/their.repo"], Selection())
    assert (len(listing.refs), proxy.seen) == (1, [])
    assert listing.warnings[0].endswith("ignored: proxy, sslclientcert")


def test_tls_settings(repo, server, cli):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([needs.tool("openssl"), *request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    repo = repo.replace("http:", "https:")
    assert "certificate" in listing_of(repo).problems[0].message
    assert "sslverify is off" in listing_of(repo + "sslverify=0").warnings[0]
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations("cert.pem")
    settings = "sslcacert=cert.pem\nsslclientcert=cert.pem\nsslclientkey=key.pem"
    assert cli(repo_file(repo + settings)).status == 0
    assert listing_of(repo + "sslcacert=cert.pem").problems


def test_tokens_in_a_variable_or_a_query_reach_the_server_and_no_output(server, cli, monkeypatch):
    package("www/t0ken-one/42", "a")
    write_repodata("www/t0ken-one/42")
    monkeypatch.setenv("DNF_VAR_customer", "t0ken-one")
    monkeypatch.setenv("DNF_VAR_releasever", "42")
    top = f"baseurl={server.url}/$customer"
    file = repo_file(f"[a]\n{top}/$releasever?id=t0ken-two\n[b]\n{top}/absent?t0ken-three\n")
    done = cli(file, "--shard", "1/1", "--format", "json")
    assert done.json["packages"][0]["input"] == f"{server.url}/***/42/a-1.0-1.x86_64.rpm?id=***"
    assert "t0ken" not in done.out + done.err


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://u:p@h/m?repo=f42&arch=s390x&x=1", "https://h/m?repo=f42&arch=s390x&x=***"),
        ("http://h/a?c2VjcmV0==: HTTP 404", "http://h/a?***: HTTP 404"),
        ("what?is=this", "what?is=this"),
    ],
)
def test_only_the_secret_parts_of_an_address_are_hidden(text, public):
    assert shown(text) == shown(public) == public
