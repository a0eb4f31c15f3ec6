"""Reads the name, version and architecture that packages other than RPMs give themselves."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from unwind_audit.auditor.inputs.archives.member import MAX_NAME, File, Member
from unwind_audit.auditor.inputs.archives.stream import damaged
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.config.arches import NO_ARCH, canonical_arch
from unwind_audit.rules.facts.package import PackageFacts, PackageKind, Provenance
from unwind_audit.text import decode_name
from unwind_audit.unwind import architecture

MAX_SIZE = 1 << 20  # More of a manifest is not read.

_LINUX_TAG = re.compile(r"(?:many|musl)?linux(?:\d+|_\d+_\d+)?_(\w+)")
_CONDA_ARCHES = {"64": "x86_64", "32": "i686"}
_FIELD = re.compile(r"^([\w-]+):[ \t]*(.*(?:\n[ \t].*)*)", re.MULTILINE)
_RELATION = re.compile(r"(?:^|[,|])\s*([\w.+-]+)")
_JAR_NAME = re.compile(r"(.+?)(?:-(\d.*))?\.\w+", re.DOTALL)


def wheel(metadata: bytes, wheel_file: bytes, stem: str) -> PackageFacts:
    """Reads METADATA and WHEEL. `stem`, as in NAME-VERSION-PYTHON-ABI-PLATFORM, fills in what they omit."""
    parts = stem.split("-")
    name = _field(metadata, b"Name:") or parts[0]
    platform = (_field(wheel_file, b"Tag:") or stem).rpartition("-")[2].partition(".")[0]
    linux = _LINUX_TAG.fullmatch(platform)
    is_foreign = platform.startswith(("macosx", "win", "android", "ios"))
    return PackageFacts(
        PackageKind.WHEEL,
        name,
        canonical_arch(linux[1]) if linux else platform if is_foreign else NO_ARCH,
        version=_field(metadata, b"Version:") or "".join(parts[1:2]),
        source=name,
        builder=_field(wheel_file, b"Generator:").partition(" ")[0].lower(),
    )


def jar(file_name: str) -> PackageFacts:
    """Takes the name and version from a file name such as `netty-4.1.9.jar`. A jar has no architecture."""
    parts = _JAR_NAME.fullmatch(file_name)
    name, version = parts.groups("") if parts else (file_name, "")
    return PackageFacts(PackageKind.JAR, name, "", version=version, source=name)


def conda(record: dict[str, Any]) -> PackageFacts:
    """Reads a package's info/index.json, or its record in conda-meta."""
    name, version, build, platform = (
        json_text(record.get(key)) for key in ("name", "version", "build", "subdir")
    )
    if not name:
        raise damaged("conda's record does not name the package")
    system, _, machine = platform.partition("-")
    arch = canonical_arch(_CONDA_ARCHES.get(machine, machine)) if system == "linux" else platform
    return PackageFacts(PackageKind.CONDA, name, arch, version=f"{version}-{build}".strip("-"), source=name)


def control_fields(stanza: bytes) -> dict[str, str]:
    return {name.lower(): value.strip() for name, value in _FIELD.findall(decode_name(stanza))}


def deb(fields: dict[str, str]) -> PackageFacts:
    name, machine = fields.get("package"), fields.get("architecture", "")
    if not name:
        raise MalformedInput("the control file does not name the package")
    known = architecture.named(machine)
    return PackageFacts(
        PackageKind.DEB,
        name,
        known.name if known else "noarch" if machine == "all" else machine,
        version=fields.get("version", ""),
        source=fields.get("source", "").partition(" ")[0] or name,
        provides=(name, *_RELATION.findall(fields.get("provides", ""))),
        requires=tuple(_RELATION.findall(f"{fields.get('pre-depends', '')},{fields.get('depends', '')}")),
        provenance=Provenance(
            packager=fields.get("maintainer", "")[:200], url=fields.get("homepage", "")[:200]
        ),
    )


def json_object(data: bytes, place: str) -> dict[str, Any]:
    document = json_value(data, place)
    if not isinstance(document, dict):
        raise damaged(f"{place} is not a JSON object")
    return document


def json_text(value: object) -> str:
    """Returns a value as text that can be stored and printed. JSON allows lone surrogates, which cannot."""
    return decode_name(str(value or "")[:MAX_NAME].encode(errors="backslashreplace"))


def json_value(data: bytes, place: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise damaged(f"{place} is not valid JSON: {error}") from error


class TarManifest:
    """Watches the members of a tar archive for those that make it a conda or an Arch package."""

    def __init__(self) -> None:
        self._facts: PackageFacts | None = None
        self._builder = "conda-build"

    @property
    def facts(self) -> PackageFacts | None:
        is_conda = self._facts and self._facts.kind is PackageKind.CONDA
        return replace(self._facts, builder=self._builder) if self._facts and is_conda else self._facts

    def add(self, member: Member) -> bool:
        """Returns whether the member may have changed `facts`. Its bytes stay unread."""
        if not isinstance(member, File):
            return False
        if member.path == "/.PKGINFO":
            self._facts = _pacman(member.head(MAX_SIZE))
        elif member.path == "/info/index.json":
            with suppress(MalformedInput):  # Another archive may have a file of that name.
                record = json_object(member.head(MAX_SIZE), member.path)
                self._facts = conda(record) if "build" in record else None
        elif member.path == "/info/recipe/rendered_recipe.yaml":
            self._builder = "rattler-build"
        else:
            return False
        return True


def _pacman(text: bytes) -> PackageFacts | None:
    name, arch = _field(text, b"pkgname ="), _field(text, b"arch =")
    if not name:
        return None
    return PackageFacts(
        PackageKind.PACMAN,
        name,
        NO_ARCH if arch == "any" else canonical_arch(arch),
        version=_field(text, b"pkgver ="),
        source=_field(text, b"pkgbase =") or name,
    )


def _field(text: bytes, key: bytes) -> str:
    """Returns the rest of the first line that starts with `key`."""
    line = re.search(b"^" + key + b"(.*)", text, re.MULTILINE)
    return decode_name(line[1].strip()) if line else ""
