"""Symbolic links in a walked directory. None is followed, so one that could hide an input is a problem."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from unwind_audit.auditor.inputs.recognise import is_named_as_package, recognise
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.text import path_name

VOLATILE = ("proc", "sys", "dev", "run")  # Mounted at the top of a live root file system.
MAX_FILES_SEARCHED = 2000  # Behind one link of a root file system, the nearest first.


class Links:
    def __init__(self, top: str) -> None:
        self._tree = os.path.join(os.path.realpath(top), "")
        self._holds_packages: dict[str, bool] = {}

    def check(self, path: str, *, installed: bool, image: str) -> None:
        """`image` is the root file system in the tree that holds the link, if one does.

        Links of installed files lead anywhere, so only packages behind them count.
        """
        as_package = is_named_as_package(path, installed)
        lenient = (installed or bool(image)) and not as_package
        if lenient and image and os.path.lexists(image + (text := os.readlink(path))) and text[0] == "/":
            return
        try:
            target = os.path.realpath(path, strict=True)
        except FileNotFoundError:
            if as_package or not (lenient or self._is_inside(os.path.realpath(path))):
                raise UnreadableInput("a symbolic link to nothing") from None
            return
        except OSError:
            if lenient:
                return
            raise
        if self._is_inside(target):
            if as_package and os.path.isfile(target):  # Under its own name it need not be a package.
                _kind_of(target, path, installed=False)
        elif as_package or (self._has_packages(target) if lenient else _could_hold_input(target)):
            raise UnreadableInput(
                f"a symbolic link that leaves the tree, to {path_name(target)}, and is not followed",
                "give the entries of its directory as inputs: a link that is named is followed",
            )

    def _is_inside(self, target: str) -> bool:
        return f"{target}/".startswith(self._tree)

    def _has_packages(self, target: str) -> bool:
        if target not in self._holds_packages:
            files = islice(_files_below(target), MAX_FILES_SEARCHED)
            self._holds_packages[target] = any(map(_is_or_wraps_a_package, files))
        return self._holds_packages[target]


def _kind_of(file: str, name: str, *, installed: bool) -> Kind | None:
    with open_regular(file) as opened:
        return recognise(opened, name, named=False, installed=installed)


def _could_hold_input(target: str) -> bool:
    if not os.path.isfile(target):
        return os.path.isdir(target)
    return _kind_of(target, target, installed=False) is not None


def _is_or_wraps_a_package(path: str) -> bool:
    if is_named_as_package(path, installed=True):
        return True
    try:
        return _kind_of(path, path, installed=True) in (Kind.RPM, Kind.DEB, Kind.TAR)
    except UnreadableInput as error:  # A file that we may not read is not known to be one.
        return isinstance(error, MalformedInput)


def _files_below(top: str) -> Iterator[str]:
    """Or `top` itself, if it is a file."""
    paths = [top]
    for path in paths:
        if path.split("/")[1] in VOLATILE:
            continue
        if not os.path.isdir(path) or os.path.islink(path):
            yield path
            continue
        with suppress(OSError):
            paths += (os.path.join(path, name) for name in sorted(os.listdir(path)))
