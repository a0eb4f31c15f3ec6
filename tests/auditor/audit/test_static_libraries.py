"""Code that a package linked from another package's static library, built with a real compiler."""

from pathlib import Path

import pytest

from support.building import compile_object, link, run
from support.rpmwriter import write_rpm

CC = "x86_64-linux-gnu-gcc"
KEEP, OMIT = "-fno-omit-frame-pointer", "-fomit-frame-pointer"


@pytest.fixture
def finding(cli):
    def audit(*linked, archive_source="codec"):
        run(f"ar rc libcodec.a {compile_object('codec', 12, OMIT, CC)}")
        archive = {"/usr/lib64/libcodec.a": Path("libcodec.a").read_bytes()}
        write_rpm("tree", "codec-static", archive, source=archive_source)
        library = link(compile_object("player", 40, KEEP, CC), *(each() for each in linked), compiler=CC)
        write_rpm("tree", "player", {"/usr/lib64/libplayer.so": Path(library).read_bytes()})
        findings = cli("tree", "--format", "json").json["findings"]
        return next(
            each for each in findings if (each["package"], each["rule"]) == ("player", "frame-pointer")
        )

    return audit


def the_archive():
    return "-Wl,--whole-archive libcodec.a -Wl,--no-whole-archive"


def test_the_archive_and_its_package_are_named(finding):
    found = finding(the_archive)
    assert found["cause"] == "static-library"
    assert "/usr/lib64/libcodec.a" in found["message"] and "codec-static" in found["message"]


def test_an_archive_of_the_same_source_package_is_its_own_fault(finding):
    assert finding(the_archive, archive_source="player")["cause"] != "static-library"


def test_equal_names_with_other_code_prove_nothing(finding):
    found = finding(lambda: compile_object("codec", 12, f"{OMIT} -fstack-protector-all", CC))
    assert found["cause"] != "static-library"


def test_the_archive_is_not_blamed_where_the_package_has_a_fault_of_its_own(finding):
    assert finding(the_archive, lambda: compile_object("own", 3, OMIT, CC))["cause"] != "static-library"
