"""Decides what becomes of a file that wraps others: it is audited, a problem, or rightly passed over."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from unwind_audit.auditor.inputs.archives.member import File
from unwind_audit.auditor.inputs.paths import below_root
from unwind_audit.auditor.inputs.wrappers import Content, Found, contents, stream_of
from unwind_audit.errors import MalformedInput

_TEST_DATA = re.compile(r"/(tests?|test[-_]?(data|suite|files)|fixtures)/", re.IGNORECASE)
_LAYER = re.compile(r"(^|/)blobs/sha\d+/|/layer\.tar$")  # Of a container image.
_DEBIAN_SOURCE = re.compile(r"_[^/]+\.(orig(-[\w-]+)?|debian)\.tar\.\w+$")


def stowaway(found: Iterable[Found], name: str) -> Found | None:
    """The first that needs an audit. The test data of a source archive does not."""
    if _DEBIAN_SOURCE.search(name):
        return None
    test_data, has_source = None, False
    for each in found:
        if each.content is Content.SOURCE:
            has_source = True
        elif not _TEST_DATA.search(each.path):
            return each
        else:
            test_data = test_data or each
    return None if has_source else test_data


def of_installed(found: Iterator[Found], *, roots: bool) -> Iterator[Found]:
    """An archive in a root file system is data, but for its packages and, with `roots`, another root."""
    with suppress(MalformedInput):
        for each in found:
            is_root = roots and each.content is Content.BINARY and each.path and below_root(each.path)
            if is_root or each.content in (Content.PACKAGE, Content.SOURCE):
                yield each


def in_member(member: File, installed: bool) -> MalformedInput | None:
    """For a member of a tar archive that is no binary itself. It uses up the member's bytes."""
    found = contents(stream_of(member), member.path)
    try:
        first = stowaway(of_installed(found, roots=False) if installed else found, member.path)
    except MalformedInput as error:
        return error
    return as_error(first, member.path) if first else None


def as_error(found: Found, name: str) -> MalformedInput:
    """It does not give `name`, that of the wrapper."""
    where = f" ({found.path.lstrip('/')})" if found.path else ""
    if found.content is Content.SEALED:
        message = f"it may hold packages, and cannot be looked into{where}"
    else:
        what = "a package" if found.content is Content.PACKAGE else "a binary"
        message = f"{what}{where} is wrapped here, and cannot be audited so"
    if _LAYER.search(name):
        return MalformedInput(f"{message}; export the container's root file system")
    return MalformedInput(f"{message}; put the unpacked files in its place")
