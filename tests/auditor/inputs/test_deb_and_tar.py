import subprocess
import tarfile
from pathlib import Path

import pytest

from support import needs
from support.rpmwriter import COMPRESSORS, HardLink, deb_bytes, tar_bytes, write_tree
from support.splitdebug import binary, fedora_split, fired, id_of, scan
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.errors import LimitExceeded, MalformedInput

HELLO = binary(id_of("hello"))
FILES = {"/usr/bin/hello": HELLO, "/usr/bin/hi": HardLink("/usr/bin/hello")}


def scan_bytes(data, kind, name="input"):
    Path(name).write_bytes(data)
    return ScanJob(Ref(name, kind)).run()


def paths(facts):
    return [found.path for found in facts.binaries]


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_deb_of_any_compression(codec):
    fields = "Depends: libc6 (>= 2.34),\n libz1 | libz2\nProvides: greeter\n"
    facts = scan_bytes(deb_bytes("hello", FILES, source="hi (2)", compression=codec, fields=fields), Kind.DEB)
    assert (facts.name, facts.version, facts.arch, facts.source) == ("hello", "1.0-1", "x86_64", "hi")
    assert (facts.provides, facts.requires) == (("hello", "greeter"), ("libc6", "libz1", "libz2"))
    assert paths(facts) == list(FILES)


@pytest.mark.parametrize("codec", ["xz", "gzip", "zstd", "none"])
def test_deb_built_by_dpkg(tmp_path, codec):
    control = b"Package: hello\nVersion: 1\nArchitecture: amd64\nMaintainer: nobody\nDescription: x\n"
    write_tree(tmp_path / "root", FILES | {"/DEBIAN/control": control})
    subprocess.run([needs.tool("dpkg-deb"), f"-Z{codec}", "-b", "root", "hello.ddeb"], check=True)
    assert paths(scan("hello.ddeb")) == list(FILES)


def test_truncated_deb_is_refused():
    data = deb_bytes("hello", {"/usr/share/a": b"text"})
    for size in (*range(0, len(data), 7), len(data) - 1, data.index(b"data.tar")):
        with pytest.raises(MalformedInput):
            scan_bytes(data[:size], Kind.DEB)


@pytest.mark.parametrize("codec", ["xz", "gzip", "bzip2", "zstd"])
def test_flipped_bit_in_a_deb_is_refused_or_changes_nothing(codec):
    data = deb_bytes("hello", FILES, compression=codec)
    sound, refused = scan_bytes(data, Kind.DEB).binaries, 0
    places = range(data.index(b"data.tar") + 60, len(data), 5)
    for at in places:
        try:
            assert scan_bytes(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :], Kind.DEB).binaries == sound
        except MalformedInput:
            refused += 1
    assert refused > 0.8 * len(places)


def test_md5sums_prove_a_deb_without_compression():
    data = deb_bytes("hello", {"/usr/share/a": b"some text"}, compression="none")
    with pytest.raises(MalformedInput, match="/usr/share/a does not match its digest"):
        scan_bytes(data.replace(b"some text", b"same text"), Kind.DEB)


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("codec", COMPRESSORS)
def test_tar_is_recognised_by_content_and_takes_its_binaries_architecture(codec, format):
    long = "/usr/lib/" + "n" * 200 + "\udcff"
    Path("rootfs").write_bytes(tar_bytes(FILES | {long: HELLO}, codec, format))
    facts = scan("rootfs")
    assert (facts.kind, facts.name, facts.arch) == ("tar", "rootfs", "x86_64")
    assert paths(facts) == [*FILES, long[:-1] + "\\xff"]


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_sparse_member_is_filled_in(tmp_path, format):
    with (write_tree(tmp_path / "root", {"/usr/bin/a": HELLO, "/usr/bin/b": HELLO}) / "usr/bin/a").open(
        "ab"
    ) as file:
        file.truncate(1 << 20)
    subprocess.run(
        [needs.tool("tar"), "-cSf", "root.tar", f"--format={format}", "-C", "root", "."], check=True
    )
    assert paths(scan("root.tar")) == ["/usr/bin/a", "/usr/bin/b"]


def test_damage_in_the_middle_of_a_tar_is_not_taken_for_its_end():
    data = tar_bytes({"/etc/a": b"a", "/usr/bin/hello": HELLO})
    for spoilt in (data[:1030] + b"X" + data[1031:], data[:1024] + bytes(512) + data[1536:], data[:1024]):
        with pytest.raises(MalformedInput):
            scan_bytes(spoilt, Kind.TAR)


def test_huge_tar_header_is_refused():
    with pytest.raises(LimitExceeded, match="header"):
        scan_bytes(tar_bytes({"/" + "n" * (2 << 20): b"x"}, "zstd"), Kind.TAR)


def test_root_file_system_may_sit_in_a_directory_of_the_tar():
    main, debuginfo = fedora_split("/usr/bin/hello")
    files = {f"/rootfs{path}": item for path, item in (main | debuginfo).items()}
    Path("image.tar").write_bytes(tar_bytes(files))
    assert fired("image.tar", debug_layout="fedora") == {"hello": set()}
