"""An APT repository as the base of a guest."""

from pathlib import Path

import pytest

from support.apt import add_deb, write_suite
from support.guests import SYSTEM, deb, linked_to

PACKAGES = {
    **{name: (files, "") for name, files in SYSTEM.items() if name != "kernel-core"},
    "linux-image-6.19": ({"/boot/vmlinuz-6.19": b"the kernel"}, ""),
    "libc": ({"/etc/libc": b"old"}, ""),
    "postfix": ({"/etc/postfix": b"1"}, "Provides: mta\nDepends: libc (>= 1.0+1), zebra | unused\n"),
    "libundeclared1": ({"/usr/lib/s390x-linux-gnu/libundeclared.so.1": b"1"}, ""),
    "zebra": ({}, ""),
    "sed": ({"/etc/sed": b"1"}, "Essential: yes\n"),
    "unused": ({"/usr/bin/unused": b"1"}, ""),
}


@pytest.mark.parametrize("has_contents", [True, False])
def test_a_guest_takes_what_it_needs_from_a_suite_and_its_updates(cli, qemu, server, has_contents):
    deb("tree", "app", {"/usr/bin/app": linked_to("libundeclared.so.1")}, fields="Depends: gone | mta\n")
    stanzas = [
        add_deb("www", name, files, arch="s390x", fields=more) for name, (files, more) in PACKAGES.items()
    ]
    contents = {path: name for name, (files, _) in PACKAGES.items() for path in files}
    write_suite("www", "stable", stanzas, contents=has_contents and contents)
    write_suite(
        "www", "fixes", [add_deb("www", "libc", {"/etc/libc": b"new"}, arch="s390x", version="1.0.1")]
    )
    Path("base.list").write_text(f"deb {server.url} stable main\ndeb {server.url} fixes main\n")
    done = cli("record", "--in", "tree", "--in", "base.list", "--", "app")
    assert done.status == 0, done.err
    assert qemu.files["/etc/libc"] == b"new"
    assert {"/etc/postfix", "/etc/sed", "/usr/lib/s390x-linux-gnu/libundeclared.so.1"} <= qemu.files.keys()
    assert "/usr/bin/unused" not in qemu.files
    assert ("unused_1.0-1_s390x.deb" in server.downloads(".deb")) != has_contents
