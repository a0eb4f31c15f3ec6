"""Names of one module in Debian, in Fedora and in older releases."""

import pytest

from unwind_audit.unwind.projection.module_names import is_public, other_generation, stem


@pytest.mark.parametrize(
    "names",
    [
        "libc.so.6 libc-2.28.so",
        "ld64.so.1 ld64.so.2 ld-linux-x86-64.so.2 ld-linux-riscv64-lp64d.so.1 ld-linux.so.2 ld-2.28.so",
        "libz.so.1 libz.so.1.2.13 libz.so.1.3.1.zlib-ng",
        "libsystemd-shared-252.so libsystemd-shared-257.3-1.fc42.so libsystemd-shared-258~rc1-2.fc43.so",
        "python3.11 python3.14",
        "libpython3.11.so.1.0 libpython3.14.so.1.0",
        "libstd-0123456789abcdef.so libstd-fedcba9876543210.so",
        "perl perl5.36.0",
        "liblua5.4.so.0 liblua-5.4.so",
        "_json.cpython-311-s390x-linux-gnu.so _json.cpython-314-powerpc64le-linux-gnu.so _json.abi3.so",
    ],
)
def test_versions_do_not_count(names):
    assert len(set(map(stem, names.split()))) == 1


@pytest.mark.parametrize(
    "names",
    [
        "base32 base64",
        "libsystemd.so.0 libsystemd-shared-257.so libsystemd-core-257.so",
        "libz.so.1 libz-ng.so.2 libzstd.so.1",
        "libcrypt.so.1 libcrypto.so.3",
        "python3.14 python3.14t python3.14d",
        "zstd libzstd.so.1 zstd.so",
        "ld.so.1 ld ld.bfd",
    ],
)
def test_other_programs_stay_apart(names):
    assert len(set(map(stem, names.split()))) == len(names.split())


def test_a_major_version_in_the_name_makes_another_program():
    assert other_generation("python3.11", "python2.7")
    assert not other_generation("python3.11", "python3.14")
    assert not other_generation("libz.so.1.2.13", "libz.so.2.0")
    assert not other_generation("libsystemd-shared-252.1.so", "libsystemd-shared-257.3-1.fc42.so")


def test_public_places_are_the_same_in_every_layout():
    public = "/lib/s390x-linux-gnu /usr/lib/arm-linux-gnueabihf /usr/lib64 /usr/lib64/glibc-hwcaps/z16 /sbin"
    assert all(is_public(f"{folder}/a") for folder in public.split())
    assert not any(is_public(f"{folder}/a") for folder in ("/usr/lib64/firefox", "/opt/lib", "/usr/libexec"))
