"""Repositories named indirectly: by a metalink, a mirror list, a `.repo` file or a Fedora release."""

import configparser
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote, urlencode

from unwind_audit.auditor.inputs.refs import Listing, Ref, Selection, shown
from unwind_audit.auditor.sources import checksums, urls, web
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.auditor.sources.records import Record, records
from unwind_audit.auditor.sources.repository import REPOMD, Repository, packages
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput, UsageError

FEDORA_VARIABLE = "UNWIND_AUDIT_FEDORA_MIRRORS"
FEDORA_MIRRORS = "https://mirrors.fedoraproject.org"
MAX_MIRRORS_TRIED = 10

_FEDORA = re.compile(r"fedora:(rawhide|[0-9]+)(\+updates)?(?:/(\w+))?")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_FALSE = ("0", "no", "false", "off")


def list_metalink(location: str, selection: Selection) -> Listing:
    return choose(packages(_mirrored(location)), selection)


def list_fedora(location: str, selection: Selection) -> Listing:
    if not (match := _FEDORA.fullmatch(location)) or match.group(1, 2) == ("rawhide", "+updates"):
        raise UsageError(
            f"{location} names no Fedora release", "try fedora:42/s390x or fedora:rawhide/x86_64"
        )
    release, updates, arch = match.groups()
    if not (arches := [arch] if arch else _base_arches(selection)):
        raise UsageError(f"{location} needs an architecture", f"add --arch, or write {location}/x86_64")
    names = (
        ["rawhide", "rawhide-debug"]
        if release == "rawhide"
        else [f"fedora-{release}", f"fedora-debug-{release}"]
    )
    if updates:
        names += [f"updates-released-f{release}", f"updates-released-debug-f{release}"]
    names = [name for name in names if selection.debug_repositories or "debug" not in name]
    server = (os.environ.get(FEDORA_VARIABLE) or FEDORA_MIRRORS).rstrip("/")
    listing = Listing()
    offered: list[Ref] = []
    for query in (urlencode({"repo": name, "arch": arch}) for arch in arches for name in names):
        with listing.noting(metalink := f"{server}/metalink?{query}"):
            offered += packages(_mirrored(metalink))
    listing.extend(choose(offered, selection))
    return listing


def list_repo_file(location: str, selection: Selection) -> Listing:
    """Its enabled repositories, which compete for the newest build as they do in dnf."""
    listing = Listing()
    offered: list[Ref] = []
    seen = set()
    for name, section in _enabled_sections(location).items():
        for arch in _base_arches(selection) or [""]:
            settings = {
                key: _expand(section.get(key, ""), arch, location)
                for key in ("metalink", "mirrorlist", "baseurl")
            }
            if (identity := tuple(settings.values())) not in seen:
                seen.add(identity)
                with listing.noting(f"{location} [{name}]"):
                    offered += packages(_repository(settings, trusted=not urls.is_url(location)))
    listing.extend(choose(offered, selection))
    return listing


def _base_arches(selection: Selection) -> list[str]:
    return [arch for arch in selection.arches if arch != "noarch"]


def _read(location: str) -> bytes:
    if urls.is_url(location):
        return web.call(location)
    with open_regular(location) as file:
        data = file.read(web.MAX_REPLY_BYTES + 1)
    if len(data) > web.MAX_REPLY_BYTES:
        raise LimitExceeded(f"it is longer than {web.MAX_REPLY_BYTES >> 20} MiB")
    return data


def _mirrored(location: str) -> Repository:
    """dnf takes either a metalink or a plain list of URLs under either name."""
    data = _read(location)
    if data.lstrip().startswith(b"<"):
        return parse_metalink(data)
    lines = map(str.strip, data.decode("utf-8", "replace").splitlines())
    return Repository(tuple(filter(urls.is_url, lines))[:MAX_MIRRORS_TRIED])


def parse_metalink(data: bytes) -> Repository:
    for file in records([data], "metalink", "file", ("hash", "url")):
        if file.attributes.get("name") == "repomd.xml":
            return Repository(_bases(file), repomd_checksums=_strongest_checksums(file))
    raise MalformedInput("the metalink lists no repomd.xml", "check the release and the architecture")


def _bases(file: Record) -> tuple[str, ...]:
    links = [field for field in file.fields if field.name == "url" and urls.is_url(field.text.strip())]
    # Highest preference first. They are numbers, so a longer one is higher.
    links.sort(key=lambda link: (len(rank := link.attributes.get("preference", "")), rank), reverse=True)
    return tuple(urls.without(link.text.strip(), REPOMD) for link in links[:MAX_MIRRORS_TRIED])


def _strongest_checksums(file: Record) -> tuple[str, ...]:
    """Of the current repomd.xml, and of the recent ones that mirrors may still have."""
    for algorithm in checksums.ALGORITHMS:
        if hashes := [
            f.text for f in file.fields if f.name == "hash" and f.attributes.get("type") == algorithm
        ]:
            return tuple(checksums.checksum(algorithm, digits) for digits in hashes)
    return ()


def _enabled_sections(location: str) -> dict[str, Mapping[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(_read(location).decode("utf-8", "replace"), "it")
    except configparser.Error as error:
        raise MalformedInput(f"not a .repo file: {error.message.splitlines()[0]}") from error
    names = [name for name in parser.sections() if parser[name].get("enabled", "1").lower() not in _FALSE]
    if not names:
        raise UnreadableInput("it has no enabled repository")
    return {name: parser[name] for name in names}


def _expand(text: str, arch: str, location: str) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name in ("arch", "basearch") and arch:
            return "i386" if (name, arch) == ("basearch", "i686") else arch
        if found := os.environ.get(f"DNF_VAR_{name}"):
            return found
        hint = "add --arch" if name in ("arch", "basearch") else f"set DNF_VAR_{name} in the environment"
        raise UsageError(f"{shown(location)} uses ${name}, which has no value", hint)

    return _VARIABLE.sub(value, text)


def _repository(settings: Mapping[str, str], trusted: bool) -> Repository:
    """Only a `trusted` file, one of the user's own, may name a local directory."""
    bases = re.findall(r"[^\s,]+", settings["baseurl"])
    if mirrors := settings["metalink"] or settings["mirrorlist"]:
        try:
            return _mirrored(urls.web_address(mirrors))
        except UnreadableInput:
            if not bases:
                raise
    if not bases:
        raise MalformedInput("it has no baseurl, metalink or mirrorlist")
    if trusted and bases[0].startswith("file://"):
        folder = unquote(urls.split(bases[0]).path)
        return Repository((folder,), remote=False, root=folder)
    return Repository(tuple(filter(urls.is_url, bases))[:MAX_MIRRORS_TRIED] or (urls.web_address(bases[0]),))
