"""What a guest holds, as the initramfs and the kernel that QEMU gets show it."""

import gzip
import struct
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.guests import SYSTEM, deb, linked_to, rpm, write_system
from support.rpmwriter import HardLink, Symlink, tar_bytes, write_tree


@pytest.fixture
def held(cli, qemu):
    """Records a command in a guest of these inputs, and returns the guest's files."""

    def record(*inputs, command=("app",), options=()):
        done = cli("record", *(word for each in inputs for word in ("--in", each)), *options, "--", *command)
        assert done.status == 0, done.err
        return qemu.files

    return record


def test_debian_closure_follows_versions_alternatives_and_provides(held):
    deb("tree", "app", {"/usr/bin/app": b"app"}, fields="Depends: gone | either, libc (>> 2.43), mta:any\n")
    write_system("base")
    deb("base", "either", {"/etc/either": b"1"}, fields="Recommends: unused\n")
    deb("base", "libc", {"/etc/libc": b"old"}, version="2.43~rc1-1")
    deb("base", "libc", {"/etc/libc": b"new"}, version="2.43-7")
    deb("base", "postfix", {"/etc/postfix": b"1"}, fields="Provides: mta\n")
    deb("base", "sed", {"/etc/sed": b"1"}, fields="Essential: yes\n")
    deb("base", "half", {"/etc/half": b"1"}, fields="Essential: yes\nDepends: gone\n")
    deb("base", "unused", {"/etc/unused": b"1"})
    files = held("tree", "base")
    assert files["/etc/libc"] == b"new"
    assert {"/etc/either", "/etc/postfix", "/etc/sed"} <= files.keys()
    assert not {"/etc/unused", "/etc/half", "/usr/lib/modules/6.19/ext4.ko"} & files.keys()


def test_rpm_closure_follows_provides_files_and_rich_dependencies(held):
    requires = ["liba.so.1()(64bit)", "/usr/libexec/helper", "(plugin if a)", "(unused if gone)"]
    rpm("tree", "app", {"/usr/bin/app": b"app"}, requires=requires)
    rpm(write_system("base", rpm), "a", {"/etc/a": b"1"}, provides=["liba.so.1()(64bit)"])
    for name, path in {
        "helper": "/usr/libexec/helper",
        "plugin": "/etc/plugin",
        "unused": "/etc/unused",
    }.items():
        rpm("base", name, {path: b"1"})
    files = held("tree", "base")
    assert {"/etc/a", "/usr/libexec/helper", "/etc/plugin"} <= files.keys()
    assert "/etc/unused" not in files


@pytest.mark.parametrize("write", [deb, rpm])
def test_the_earlier_input_wins_over_a_newer_version(held, write):
    write("tree", "app", {"/usr/bin/app": b"rebuilt"}, version="1")
    write(write_system("base", write), "app", {"/usr/bin/app": b"stock", "/etc/stock": b"1"}, version="2")
    files = held("tree", "base")
    assert (files["/usr/bin/app"], "/etc/stock" in files) == (b"rebuilt", False)


def build_rpm(folder, name, tags, install="", files=""):
    Path("p.spec").write_text(
        f"Name: {name}\nVersion: 1\nRelease: 1\nSummary: -\nLicense: MIT\nAutoReqProv: no\n{tags}\n"
        f"%description\n%install\nmkdir -p %{{buildroot}}/usr; cd %{{buildroot}}/usr; {install}\n"
        f"%files\n{files}"
    )
    macros = [f"--define=_topdir {Path.cwd()}/top", f"--define=_rpmdir {Path.cwd()}/{folder}"]
    command = [needs.tool("rpmbuild"), "-bb", "--target=s390x", "--define=__os_install_post %{nil}"]
    subprocess.run([*command, *macros, "p.spec"], check=True, capture_output=True)


@pytest.mark.parametrize("choice", ["Suggests: minimal", "Conflicts: all", "Obsoletes: all"])
def test_an_rpm_header_chooses_among_providers(held, choice):
    rpm("tree", "app", {"/usr/bin/app": b"app"}, requires=["glibc"])
    build_rpm("tree", "glibc", f"Requires: langpack\n{choice}")
    for name in ("all", "minimal"):
        rpm("tree", name, {f"/etc/{name}": b"1"}, provides=["langpack"])
    assert {"/etc/all", "/etc/minimal"} & held("tree", write_system("base", rpm)).keys() == {"/etc/minimal"}


def test_a_link_that_an_install_script_would_make_is_there(held):
    build_rpm("base", "filesystem", "", "ln -s bin sbin", "%ghost /usr/sbin")
    rpm("tree", "daemon", {"/usr/bin/daemon": b"1", "/usr/sbin/old": b"2"}, requires=["filesystem"])
    files = held("tree", write_system("base", rpm), command=["/usr/sbin/daemon"])
    assert (files["/usr/sbin"], files["/usr/bin/daemon"], files["/usr/bin/old"]) == ("bin", b"1", b"2")


def test_a_program_that_is_a_link_finds_its_package(held):
    deb(
        "tree", "python3-minimal", {"/usr/bin/python3": Symlink("python3.14")}, fields="Depends: python3.14\n"
    )
    deb("tree", "python3.14", {"/usr/bin/python3.14": b"python"})
    assert held("tree", write_system("base"), command=["python3"])["/usr/bin/python3.14"] == b"python"


def test_an_rpm_gets_its_libraries_and_interpreter_from_debian_packages(held):
    files = {"/usr/bin/app": b"#!/usr/bin/env lua\n"}
    rpm("tree", "app", files, requires=["lua", "rtld(GNU_HASH)"])
    deb(write_system("base"), "lua", {"/usr/bin/lua": linked_to("libz.so.1")})
    library = "/usr/lib/s390x-linux-gnu/libz.so.1"
    deb("base", "zlib", {f"{library}.3": b"z", library: Symlink("libz.so.1.3")})
    assert held("tree", "base")[f"{library}.3"] == b"z"


@pytest.mark.parametrize("form", ["directory", "tar", "tar with a top directory"])
def test_a_root_file_system_is_taken_whole_but_loses_to_the_tree(held, form):
    files = {path: item for package in SYSTEM.values() for path, item in package.items()}
    files |= {"/usr/bin/app": linked_to("libz.so.1"), "/usr/lib64/libz.so.1": b"stock", "/etc/empty": b""}
    files["/etc/group"] = b"theirs"
    if form == "directory":
        base = write_tree("root", files)
    else:
        base, top = Path("root.tar"), "/build/root" if "top" in form else ""
        base.write_bytes(tar_bytes({top + path: item for path, item in files.items()}))
    rpm("tree", "zlib", {"/usr/lib64/libz.so.1": b"rebuilt"}, requires=["glibc"])
    found = held("tree", base)
    assert (found["/usr/lib64/libz.so.1"], found["/etc/empty"]) == (b"rebuilt", None)
    assert found["/etc/group"] == b"theirs" and found["/etc/passwd"].startswith(b"root:")


def test_busybox_stands_in_for_the_shell_and_the_tools(held):
    deb(write_system("base", without=("shell", "tools")), "busybox", {"/usr/bin/busybox": b"box"})
    files = held("base")
    assert files["/usr/bin/sh"] == files["/usr/bin/mount"] == "busybox"


def test_old_and_merged_layouts_make_one_file_system(held):
    old = {
        "/bin/app": b"app",
        "/usr/bin/app": Symlink("/bin/app"),
        "/usr/bin/twin": HardLink("/bin/app"),
        "/lib/link": Symlink("../usr/share/data"),
        "/var/run": Symlink("../run"),
        "/var/run/app/pid": b"1",
    }
    deb("tree", "app", old)
    files = held("tree", write_system("base"))
    assert (files["/usr/bin/app"], files["/usr/bin/twin"]) == ("as /usr/bin/twin", b"app")
    assert (files["/bin"], files["/usr/lib/link"], files["/run/app/pid"]) == (
        "usr/bin",
        "/usr/share/data",
        b"1",
    )


def test_no_name_leads_to_a_file_of_the_host(held, tmp_path):
    Path("secret").write_text("of the host")
    deb(
        "tree",
        "app",
        {"/usr/bin/app": b"1", "/out": Symlink(str(tmp_path)), "/out/planted": b"1", "/init": b"theirs"},
    )
    write_tree("root", {"/usr/link": Symlink(str(tmp_path / "secret"))})
    files = held("tree", "root", write_system("base"))
    assert files[f"{tmp_path}/planted"] == b"1" and not Path("planted").exists()
    assert b"of the host" not in files.values() and files["/init"].startswith(b"#!/bin/sh")


def test_cpio_reads_the_initramfs(held, qemu):
    files = held(write_system("base"))
    listing = subprocess.run(
        [needs.tool("cpio"), "-t"], input=qemu.initramfs, capture_output=True, check=True
    )
    assert ["/" + name for name in listing.stdout.decode().split()] == list(files)


def test_the_kernel_is_the_newest_ordinary_one(held, qemu):
    write_system("base", rpm)
    rpm("base", "kernel-core", {"/lib/modules/7/vmlinuz": b"newest"}, version="7")
    rpm("base", "kernel-zfcpdump-core", {"/lib/modules/8/vmlinuz": b"special"}, version="8")
    held("base")
    assert qemu.kernel == b"newest"


@pytest.mark.parametrize("form", ["image", "gzip", "zboot", "package"])
def test_a_given_kernel_is_unwrapped(held, qemu, form):
    image = bytes(0x10008) + b"S390EP"
    packed = gzip.compress(image)
    zboot = b"MZ\0\0zimg" + struct.pack("<II", 64, len(packed)) + bytes(48) + packed + b"signature"
    if form == "package":
        deb("kernel", "linux", {"/boot/vmlinuz-7": zboot})
    else:
        Path("kernel").write_bytes({"image": image, "gzip": packed, "zboot": zboot}[form])
    held(write_system("base"), options=("--kernel", "kernel"))
    assert qemu.kernel == image
