"""A tree with a failing binary never exits 0, unless a waiver, a baseline, a policy or a filter says why.

Set UNWIND_AUDIT_TEST_TREES for a longer search.
"""

import contextlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import unwind_audit
from support.elfwriter import Section, lacking, program
from support.repos import package, write_repodata
from support.rpmwriter import deb_bytes, rpm_bytes, tar_bytes
from support.shipping import conda_bytes, oci_files, wheel_bytes
from support.wrapping import WRAPPERS, zip_bytes

FUNCTIONS = [lacking("s390x", f"f{number}") for number in range(12)]
FOR_LINUX = Section(".note.ABI-tag", bytes(32))  # Or it would be taken for firmware below usr/share.
SPLIT = Section(".gnu_debuglink", b"a.debug\0" + bytes(4))  # So that only its frames are at fault.
FILES = {"/usr/lib64/libbad.so": program("s390x", FUNCTIONS, sections=[FOR_LINUX, SPLIT], build_id="ba" * 20)}
WHEEL = wheel_bytes("bad", FILES, platform="linux_s390x")
PACKAGES = ("rpm", "deb", "rpm with a jar", "deb with a wheel")
ZIP_SUFFIXES = {"wheel": ".whl", "jar": ".jar", "conda": ".conda"}
CARRIERS = {
    "elf": FILES["/usr/lib64/libbad.so"],
    "rpm": rpm_bytes("bad", FILES, arch="s390x", source="bad-source"),
    "deb": deb_bytes("bad", FILES, arch="s390x", source="bad-source", compression="gzip"),
    "tar": tar_bytes(FILES, "gzip"),
    "wheel": WHEEL,
    "jar": zip_bytes(FILES),
    "conda": conda_bytes("bad", FILES, subdir="linux-s390x"),
    "image": tar_bytes(oci_files({"s390x": [FILES, {"/usr/lib64/.wh.libother.so": b""}]})),
    "rpm with a jar": rpm_bytes(
        "bad", {"/usr/share/a.jar": zip_bytes(FILES)}, arch="s390x", source="bad-source", classify=True
    ),
    "deb with a wheel": deb_bytes(
        "bad", {"/usr/share/a.whl": WHEEL}, arch="s390x", source="bad-source", compression="gzip"
    ),
}
NAMES = [
    "bad-1-1.s390x.rpm",
    "bad",
    "bad.src.rpm",
    "bad.drpm",
    "BAD.DEB",
    "bad.txt",
    ".bad",
    "bad.o",
    "bad.whl",
    "bad.jar",
    "bad.conda",
    "a b\udcff",
]
FOLDERS = ["", "debug", ".cache", "repodata", "os/Packages", "images", "tests", "usr/share/html", "var/tmp"]
TOPS = ["tree", "usr/share/nginx/html"]
WAIVER = '[[waiver]]\n{}\nrule = "backchain"\nreason = "why"\n'
# The options, and whether they excuse the failing binary when it is an RPM or a .deb.
OPTIONS = [
    ([], False),
    (["--arch", "amd64", "--arch", "S390X"], False),
    (["--arch", "amd64", "--arch", "s390"], False),
    (["--arch", "all"], False),
    (["--package", "good", "--package", "bad-source"], False),
    (["--package", "good", "--package", "dab"], False),
    (["--waivers", "other.toml"], False),
    (["--baseline", "before.json", "-o", "before.json"], False),
    (["--policy", "misnamed.toml"], False),
    (["--arch", "amd64"], True),
    (["--package", "good"], True),
    (["--waivers", "source.toml"], True),
    (["--policy", "fedora"], True),
]
TYPED = {
    "other.toml": WAIVER.format('source = "good"'),
    "source.toml": WAIVER.format('source = "bad-*"'),
    "misnamed.toml": 'extends = "fedora"\narch.s390x.rules.frame-pointer = "error"',
}


@dataclass
class Tree:
    top: str
    carrier: str
    wrappers: list[str]
    folder: str
    name: str
    link: str
    has_metadata: bool

    @property
    def is_installed_data(self):
        """In a root file system or an installer's image, only packages count, and only those that show."""
        is_installed = "usr/" in f"{self.top}/{self.folder}"
        images = [depth for depth, wrapper in enumerate(self.wrappers) if wrapper in ("cpio", "iso")]
        is_named_as_zip = self.name.endswith(tuple(ZIP_SUFFIXES.values()))
        if is_named_as_zip and is_installed and self.folder == "tests":
            return True
        # What a wheel or a jar ships in other archives is its data, as an RPM's is.
        is_zip = self.wrappers[-1] == "zip" if self.wrappers else self.carrier == "conda"
        if is_named_as_zip and is_zip and not self.name.endswith(ZIP_SUFFIXES.get(self.carrier, "/")):
            is_installed = True
        if self.carrier in PACKAGES:
            return any(images) and (is_installed or self.folder == "images")
        if is_installed and not self.name.endswith(ZIP_SUFFIXES.get(self.carrier, "")):
            return True
        is_installed |= is_named_as_zip and is_zip and bool(self.wrappers)
        return (is_installed and (self.wrappers or self.link)) or (images and self.folder == "images")

    def write_sound_part(self):
        package(self.top, "good")
        if self.has_metadata:
            write_repodata(self.top)

    def write_failing_part(self):
        data = CARRIERS[self.carrier]
        for wrapper in self.wrappers:
            data = WRAPPERS[wrapper]("/out/it", data)
        folder = Path(self.top, self.folder)
        real = Path("elsewhere") if self.link else folder
        for each in (folder, real):
            each.mkdir(parents=True, exist_ok=True)
        (real / self.name).write_bytes(data)
        if self.link:
            name = self.name if self.link == "to the file" else ""
            os.symlink((real / name).absolute(), folder / (name or "updates"))


TREES = st.builds(
    Tree,
    st.sampled_from(TOPS),
    st.sampled_from(list(CARRIERS)),
    st.just([]) | st.lists(st.sampled_from(list(WRAPPERS)), max_size=2),
    st.sampled_from(FOLDERS),
    st.sampled_from(NAMES),
    st.sampled_from(["", "", "to the file", "to its folder"]),
    st.booleans(),
).filter(lambda tree: not tree.is_installed_data)


def directly(cli, top, options):
    return cli(top, *options, "--format", "text").status


def twice(cli, top, options):
    return min(directly(cli, top, options), directly(cli, top, options))


def in_shards(cli, top, options):
    for index in (1, 2):
        cli(top, *options, "--shard", f"{index}/2", "-o", f"{index}.json")
    return cli("merge", "1.json", "2.json", "--format", "text").status


def from_a_saved_result(cli, top, options):
    cli(top, *options, "-o", "result.json")
    assert unwind_audit.load_result("result.json").passed == (not directly(cli, top, options))
    return cli("report", "result.json", "--format", "junit").status


@settings(max_examples=int(os.environ.get("UNWIND_AUDIT_TEST_TREES", 45)))
@given(TREES, st.sampled_from(OPTIONS), st.sampled_from([directly, twice, in_shards, from_a_saved_result]))
def test_a_failing_binary_passes_only_for_a_reason(cli, tree, choice, run):
    options, excuses = choice
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        for name, text in TYPED.items():
            Path(name).write_text(text)
        tree.write_sound_part()
        if "--baseline" in options:
            assert cli(tree.top, "-o", "before.json").status == 0
        tree.write_failing_part()
        status = run(cli, tree.top, options)
    if not excuses:
        assert status in (1, 3)
    elif tree.carrier in PACKAGES and not tree.wrappers and not tree.link:
        assert status == 0
