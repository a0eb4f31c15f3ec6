"""APT repositories, named by a `.sources` or `.list` file."""

import contextlib
import hashlib
import os
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import needs
from support.apt import add_deb, write_suite
from support.repos import library
from support.server import corrupt
from support.unwinding import mutations
from unwind_audit.auditor.inputs.refs import Kind, Selection
from unwind_audit.auditor.sources import apt, repository
from unwind_audit.auditor.sources.choice import version_order
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.errors import MalformedInput


def sources(text, name="my.sources"):
    Path(name).write_text(text)
    return name


def entry(uri, suites="stable", more="Architectures: amd64\n"):
    return f"Types: deb deb-src\nURIs: {uri}\nSuites: {suites}\nComponents: main\n{more}"


def listed(location, **selection):
    listing = resolve([location], Selection(**selection))
    assert listing.problems == []
    return sorted(ref.location.rpartition("/")[2].removesuffix(".deb") for ref in listing.refs)


def complaint(location, **selection):
    [problem] = resolve([location], Selection(**selection)).problems
    return problem.message


@pytest.fixture
def archive(server):
    good = add_deb("www", "good", {"/usr/lib/libgood.so.1": library("good")})
    bad = add_deb("www", "bad", {"/usr/lib/libbad.so.1": library("bad", good=False)})
    write_suite("www", "stable", [good, bad])
    return sources(entry(server.url))


def test_a_repository_gives_the_findings_of_its_files(archive, cli):
    remote, local = (cli(each, "--format", "json") for each in (archive, "www/pool"))
    assert (remote.status, remote.json["findings"]) == (1, local.json["findings"])
    assert cli(archive, "--package", "good").status == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.list", "# old\n\ndeb [arch=amd64 signed-by=/k.gpg] {url} stable main # new\ndeb-src {url} x y\n"),
        ("a.list", "deb [ arch=amd64 ] file:{folder} stable main\r\n"),
        ("a.list", "deb [arch=amd64] mirror+file:{folder}/mirrors.txt stable main"),
        (
            "a.sources",
            "# A\ntypes: deb\n# B\nuris: {url}\nsuites:\n stable\ncomponents: main\nArchitectures: amd64",
        ),
        (
            "a.sources",
            entry("{url}", "gone", "Enabled: no\n\n") + entry("{url}", more="Architectures: amd64\n"),
        ),
        (
            "a.sources",
            entry("{url}/", more="Architectures: amd64\nSigned-By:\n -----BEGIN PGP X-----\n .\n a\n"),
        ),
    ],
)
def test_each_way_to_write_an_entry(archive, server, name, text):
    Path("www/mirrors.txt").write_text(f"# Nearest first\n{server.url}\tpriority:1\n")
    text = text.format(url=server.url, folder=os.path.abspath("www"))
    assert listed(sources(text, name)) == ["bad_1.0-1_amd64", "good_1.0-1_amd64"]


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.list", "deb {url}\n", "line 1 is not"),
        ("a.list", "deb {url} stable\n", "line 1 needs either components"),
        ("a.list", "#deb {url} stable main\n", "no enabled"),
        ("a.sources", "deb {url} stable main\n", "line 1 is not `Field: value`"),
        ("a.sources", "Types: deb\nURI: {url}\nSuites: stable\n", "entry 1 has no URIs"),
        ("a.sources", entry("{url}", "stabel"), "no InRelease or Release"),
        ("a.sources", entry("{url}").replace("main", "mian"), "no component mian"),
        ("a.sources", entry("cdrom:[Debian]/"), "not an HTTP address"),
    ],
)
def test_a_mistake_is_named(archive, server, name, text, says):
    assert says in complaint(sources(text.format(url=server.url), name))


def test_an_option_that_would_matter_is_named(archive, server):
    listing = resolve([sources(entry(server.url, more="Architectures: amd64\nSnapshot: yes\n"))], Selection())
    assert [warning.rpartition("]: ")[2] for warning in listing.warnings] == [
        "these options are ignored: snapshot"
    ]


def test_the_newest_build_wins_unless_its_suite_is_not_automatic(server):
    for suite, version, fields in [
        ("stable", "1.0-1", ""),
        ("updates", "1.0+1-1", ""),
        ("proposed", "1.0+1~rc1-1", ""),
        ("backports", "2.0-1", "NotAutomatic: yes\nButAutomaticUpgrades: yes\n"),
    ]:
        write_suite("www", suite, [add_deb("www", "a", version=version)], fields)
    file = sources(entry(server.url, "stable updates proposed backports"))
    assert listed(file) == ["a_1.0%2B1-1_amd64"]
    assert len(listed(file, all_builds=True)) == 4


def test_versions_sort_as_in_dpkg():
    versions = (
        "1.0 1.0-0 1.0-1 1.0~rc1-1 1.0~~ 1.0a 1.0+b1 1.0.1 1.00-1+b2 1.0-1~bpo 1.0-1-2 1:0.1 0:1.10 1.0+"
    )
    for older, newer in pairwise(sorted((version_order(Kind.DEB, each), each) for each in versions.split())):
        operator = "eq" if older[0] == newer[0] else "lt"
        subprocess.run([needs.tool("dpkg"), "--compare-versions", older[1], operator, newer[1]], check=True)


def test_architectures_come_from_the_option_the_entry_or_the_host(server, monkeypatch):
    write_suite("www", "stable", [add_deb("www", "a", arch=arch) for arch in ("amd64", "ppc64el", "all")])
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("", "", "", "", "ppc64le")))
    assert listed(sources(entry(server.url))) == ["a_1.0-1_all", "a_1.0-1_amd64"]
    assert listed("my.sources", arches=("ppc64le",)) == []
    assert listed(sources(entry(server.url, more=""))) == ["a_1.0-1_all", "a_1.0-1_ppc64el"]
    assert listed("my.sources", arches=("x86_64",)) == ["a_1.0-1_amd64"]
    assert "no packages for s390x" in resolve(["my.sources"], Selection(("s390x",))).warnings[0]


@pytest.mark.parametrize("field", ["Architectures: amd64\n", "No-Support-for-Architecture-all: Packages\n"])
def test_the_index_of_all_is_left_alone_where_apt_leaves_it(server, field):
    write_suite("www", "stable", [add_deb("www", "a", arch=arch) for arch in ("amd64", "all")], field)
    assert listed(sources(entry(server.url))) == ["a_1.0-1_amd64"]


def test_a_package_brings_its_own_dbgsym_and_no_other(server):
    write_suite("www", "stable", [add_deb("www", name, source="s") for name in "ab"])
    debug = [("a", "1.0-1"), ("a", "1.0-2"), ("b", "1.0-1")]
    write_suite(
        "www", "debug", [add_deb("www", f"{name}-dbgsym", source="s", version=v) for name, v in debug]
    )
    file = sources(entry(server.url, "stable debug"))
    assert listed(file, packages=("a",)) == ["a-dbgsym_1.0-1_amd64", "a_1.0-1_amd64"]


@pytest.mark.parametrize("with_release", [False, True])
def test_a_flat_repository_that_dpkg_has_indexed(server, with_release):
    add_deb("www", "a", arch="s390x")
    scan = subprocess.run([needs.tool("dpkg-scanpackages"), "."], cwd="www", capture_output=True, check=True)
    Path("www/Packages").write_bytes(scan.stdout)
    if with_release:
        digest = hashlib.sha256(scan.stdout).hexdigest()
        Path("www/Release").write_text(f"SHA256:\n {digest} {len(scan.stdout)} Packages\n")
    assert listed(sources(f"deb [trusted=yes] {server.url} ./", "flat.list")) == ["a_1.0-1_s390x"]


@pytest.mark.parametrize("name", ["Packages.xz", "good_1.0-1_amd64.deb"])
def test_a_file_with_another_checksum_is_a_problem(archive, server, cli, name):
    server.faults[name] += [corrupt] * 2
    done = cli(archive, "--package", "good", "--format", "json")
    assert (done.status, "checksum" in done.json["problems"][0]["message"]) == (3, True)


def test_an_index_is_taken_by_its_hash_while_the_archive_is_updated(server):
    write_suite("www", "stable", [add_deb("www", "a")], "Acquire-By-Hash: yes\n")
    assert listed(sources(entry(server.url))) == ["a_1.0-1_amd64"]  # Not every mirror keeps those names.
    index = Path("www/dists/stable/main/binary-amd64/Packages.xz")
    os.renames(index, index.parent / f"by-hash/SHA256/{hashlib.sha256(index.read_bytes()).hexdigest()}")
    index.write_text("newer than InRelease")
    assert listed("my.sources") == ["a_1.0-1_amd64"]


def test_metadata_cannot_lead_out_of_its_archive(server):
    stanza = add_deb("www", "a").replace("Filename: pool/", "Filename: pool/../../")
    write_suite("www", "stable", [stanza])
    assert "outside the archive" in complaint(sources(entry(f"file://{os.path.abspath('www')}")))
    Path("www/remote.list").write_text(f"deb file:{os.path.abspath('www')} stable main")
    assert "not an HTTP address" in complaint(f"{server.url}/remote.list")


def test_two_entries_that_have_run_together_are_refused():
    with pytest.raises(MalformedInput, match="a field twice"):
        list(apt.parse_stanzas([(add_deb("www", "a") + add_deb("www", "b")).encode()]))


@pytest.mark.parametrize(
    ("module", "limit"), [(apt, "MAX_INDEX_BYTES"), (apt, "MAX_STANZA_BYTES"), (repository, "MAX_PACKAGES")]
)
def test_limits(archive, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    assert any(words in complaint(archive) for words in ("longer than", "more than"))


@settings(max_examples=60)
@given(data=st.data())
def test_damaged_metadata_is_a_problem_or_lists_files_of_the_archive(data):
    stanzas = [add_deb("www", "a"), add_deb("www", "b")]
    with contextlib.suppress(MalformedInput):
        assert all(
            each["package"] for each in apt.parse_stanzas([data.draw(mutations("\n".join(stanzas).encode()))])
        )
    write_suite("www", "stable", stanzas)
    top = os.path.abspath("www")
    damaged = Path(data.draw(st.sampled_from([sources(entry(f"file:{top}")), "www/dists/stable/InRelease"])))
    damaged.write_bytes(data.draw(mutations(damaged.read_bytes())))
    assert all(ref.location.startswith(top) for ref in resolve(["my.sources"], Selection()).refs)
