import hashlib
import io
import random
import struct
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.rpmwriter import COMPRESSORS, File, HardLink, Symlink, rpm_bytes, write_rpm
from support.splitdebug import binary, id_of, scan
from unwind_audit.auditor.inputs.archives import member, stream
from unwind_audit.auditor.inputs.archives.rpm import open_rpm
from unwind_audit.auditor.inputs.archives.stream import Stream
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan import contents
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.auditor.scan.reading import elf_members, extract
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput

HELLO = binary(id_of("hello"))
FILES = {
    "/usr/bin/hello": HELLO,
    "/usr/bin/hi": HardLink("/usr/bin/hello"),
    "/usr/bin/salut": Symlink("hello"),
    "/usr/share/hello/empty": b"",
    "/usr/share/hello/text": File(b"seven b", 0o644),
}


def read_whole(data, chunk=1 << 17):
    archive = open_rpm(Stream(data[at : at + chunk] for at in range(0, len(data), chunk)))
    return {m.path: b"".join(m.pieces()) for m in archive.members if isinstance(m, member.File)}


def is_refused(data):
    try:
        read_whole(data)
    except MalformedInput:
        return True
    return False


@pytest.mark.parametrize("format", [3, 4, 6])
@pytest.mark.parametrize("codec", COMPRESSORS)
def test_every_format_and_compression_gives_the_same_binaries(tmp_path, codec, format):
    path = write_rpm(tmp_path, "hello", FILES, compression=codec, format=format)
    facts = scan(path)
    assert [(b.path, b.build_id) for b in facts.binaries] == [
        ("/usr/bin/hello", id_of("hello")),
        ("/usr/bin/hi", id_of("hello")),
    ]
    assert facts.digest == "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("codec", COMPRESSORS)
@pytest.mark.parametrize("chunk", [61, 1 << 17])
def test_contents_do_not_depend_on_how_the_bytes_arrive(codec, chunk):
    files = {"/a": random.Random(1).randbytes(9001), "/b": bytes(300_001), "/c": b"c"}
    assert read_whole(rpm_bytes("p", files, compression=codec), chunk) == files


@pytest.mark.parametrize("codec", ["zstd", "xz", "gzip", "bzip2"])
def test_payload_of_several_frames_is_read_to_its_end(codec):
    files = {"/a": b"a" * 500, "/b": b"b" * 500}
    plain = rpm_bytes("p", files, compression="none")
    cpio = plain[plain.index(b"070701") :]
    payload = COMPRESSORS[codec](cpio[:333]) + COMPRESSORS[codec](cpio[333:])
    assert read_whole(rpm_bytes("p", files, payload=payload)) == files


def test_header_gives_identity_flags_and_dependencies(tmp_path):
    requires = ["libc.so.6()(64bit)", "rpmlib(PayloadIsZstd)"]
    facts = scan(write_rpm(tmp_path, "a-libs", epoch=2, source="a-b", optflags="-O2", requires=requires))
    assert (facts.name, facts.version, facts.arch, facts.source) == ("a-libs", "2:1.0-1", "x86_64", "a-b")
    assert (facts.optflags, facts.provides, facts.requires) == ("-O2", ("a-libs",), ("libc.so.6()(64bit)",))


def test_hard_links_are_judged_once(tmp_path, monkeypatch):
    judged, judge = [], contents.code_facts
    monkeypatch.setattr(contents, "code_facts", lambda elf, **_: judged.append(elf) or judge(elf))
    assert len(scan(write_rpm(tmp_path, "hello", FILES)).binaries) == 2
    assert len(judged) == 1


def test_odd_names_are_reported_and_never_written(tmp_path):
    path = write_rpm(tmp_path / "a/b", "odd", {"/usr/bin/caf\udce9": HELLO, "/../../escaped": HELLO})
    assert [b.path for b in scan(path).binaries] == ["/escaped", "/usr/bin/caf\\xe9"]
    assert [p for p in tmp_path.rglob("*") if p.is_file()] == [path]


def test_one_bad_member_is_a_problem_and_the_others_are_judged(tmp_path):
    facts = scan(write_rpm(tmp_path, "p", {"/usr/bin/bad": HELLO[:100], "/usr/bin/good": HELLO}))
    assert [b.path for b in facts.binaries] == ["/usr/bin/good"]
    assert [problem.partition(": ")[0] for problem in facts.problems] == ["/usr/bin/bad"]


def test_source_package_is_not_listed(tmp_path):
    facts = ScanJob(Ref(str(write_rpm(tmp_path, "p", {"/prog": HELLO}, arch="src")), Kind.RPM)).run()
    assert not facts.binaries
    assert not facts.is_listed


@pytest.mark.parametrize(("format", "codec"), [(3, "gzip"), (4, "zstd"), (6, "none")])
def test_every_truncation_is_refused(format, codec):
    data = rpm_bytes("p", {"/a": b"text"}, compression=codec, format=format)
    assert [size for size in range(len(data)) if not is_refused(data[:size])] == []


@pytest.mark.parametrize(("format", "codec"), [(3, "gzip"), (4, "zstd"), (6, "none")])
def test_flipped_bit_is_refused_wherever_it_could_matter(format, codec):
    data = rpm_bytes("p", {"/a": b"text"}, compression=codec, format=format)
    header_at = data.rindex(b"\x8e\xad\xe8\x01")
    missed = set()
    for at in range(len(data)):
        for bit in range(8) if at < header_at else [at % 8]:  # Past this point a digest covers every bit.
            if not is_refused(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]):
                missed.add(at)
    assert missed <= {9, 77}  # The lead's machine and system, which tools fill at will and rpm never reads.


def test_bytes_after_the_payload_are_refused():
    with pytest.raises(MalformedInput, match=r"the payload has [\d,]+ bytes, not"):
        read_whole(rpm_bytes("p", FILES) + b"\0")


def test_truncation_names_the_member_and_the_remedy():
    with pytest.raises(MalformedInput, match="ends inside /usr/lib64/libz") as caught:
        read_whole(rpm_bytes("p", {"/usr/lib64/libz": bytes(999)}, compression="none")[:-500])
    assert "fetch it again" in caught.value.hint


def test_huge_header_is_refused_before_it_is_read():
    data = rpm_bytes("p")
    with pytest.raises(LimitExceeded, match="signature header claims"):
        read_whole(data[:108] + struct.pack(">I", 1 << 31) + data[112:])


@pytest.mark.parametrize("declared", [True, False])
def test_bomb_is_refused(monkeypatch, declared):
    monkeypatch.setattr(stream, "MAX_EXPANSION_AT_ANY_RATIO", 1 << 20)
    data = rpm_bytes("p", {"/zeros": bytes(4 << 20)})
    if not declared:
        data = rpm_bytes("p", payload=data[data.index(b"\x28\xb5\x2f\xfd") :])
    with pytest.raises(LimitExceeded, match="1,000 times its size"):
        read_whole(data)


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_NAME", "MAX_MEMBER_SIZE"])
def test_limits_on_members(monkeypatch, limit):
    monkeypatch.setattr(member, limit, 2)
    with pytest.raises(LimitExceeded, match="limit"):
        read_whole(rpm_bytes("p", FILES))


def test_members_beyond_the_memory_for_them_share_one_file_without_a_name(tmp_path, monkeypatch):
    monkeypatch.setattr("unwind_audit.auditor.scan.reading.SPILL_ABOVE", 100)
    files = {"/a": HELLO, "/b": HELLO[::-1]}
    first, second = extract(Ref(str(write_rpm(tmp_path, "p", files)), Kind.RPM), files).values()
    assert [blob.read(0, blob.size) for blob in (first, second)] == list(files.values())
    assert first.whole is second.whole
    assert str(Path(f"/proc/self/fd/{first.whole.file.fileno()}").readlink()).endswith("(deleted)")


def test_a_lent_member_cannot_be_read_once_the_buffer_is_another_s():
    with member.File("/a", 0o644, 3, Stream([b"a", b"bcd"])).held() as blob:
        assert blob.read(0, 3) == b"abc"
    with pytest.raises(MalformedInput):
        blob.read(0, 1)


def test_full_disk_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(member, "BUFFER_SIZE", 100)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: io.FileIO("/dev/full", "w"))
    with pytest.raises(UnreadableInput, match=r"cannot hold /usr/bin/hi.*No space") as caught:
        scan(write_rpm(tmp_path, "p", FILES))
    assert "TMPDIR" in caught.value.hint


def test_second_pass_finds_any_name_of_a_file(tmp_path):
    ref = Ref(str(write_rpm(tmp_path, "p", FILES)), Kind.RPM)
    for path in ("/usr/bin/hello", "/usr/bin/hi"):
        assert extract(ref, [path])[path].read(0, len(HELLO)) == HELLO
    assert [(path, blob.size) for path, blob in elf_members(ref)] == [("/usr/bin/hi", len(HELLO))]
    with pytest.raises(UnreadableInput, match="does not hold /usr/bin/gone"):
        extract(ref, ["/usr/bin/gone"])


def test_rpm_accepts_what_our_test_writer_makes(tmp_path):
    path = write_rpm(tmp_path, "hello", FILES)
    rpm = [needs.tool("rpm"), "--dbpath", tmp_path / "db"]
    assert "digests OK" in subprocess.check_output([*rpm, "-K", path], text=True)
    assert subprocess.check_output([*rpm, "-qlp", path], text=True).split() == sorted(FILES)


def test_payloads_equal_those_of_rpm2cpio(data):
    paths = sorted(data.glob("rpm-trees/after/s390x/**/*.rpm"))
    assert paths
    for path in paths:
        cpio = subprocess.check_output([needs.tool("rpm2cpio"), path])
        unpack = [needs.tool("cpio"), "-id", "--quiet", "--no-absolute-filenames"]
        Path(path.name).mkdir()
        subprocess.run(unpack, input=cpio, cwd=path.name, check=True)
        theirs = {p.read_bytes() for p in Path(path.name).rglob("*") if p.is_file() and not p.is_symlink()}
        assert set(read_whole(path.read_bytes()).values()) == theirs - {b""}
