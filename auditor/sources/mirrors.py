"""Repositories named indirectly: by a metalink, a mirror list, a `.repo` file or a Fedora release."""

import os
import re
from collections.abc import Mapping
from itertools import product
from urllib.parse import unquote, urlencode

from unwind_audit.auditor.inputs.refs import Listing, Ref, Selection, shown
from unwind_audit.auditor.sources import checksums, dnf, urls, web
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.repository import REPOMD, Repository, packages
from unwind_audit.auditor.sources.xml_records import Record, records
from unwind_audit.auditor.system.typed_files import read_text, text_of
from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError

FEDORA_VARIABLE = "UNWIND_AUDIT_FEDORA_MIRRORS"
FEDORA_MIRRORS = "https://mirrors.fedoraproject.org"

_FEDORA = re.compile(r"fedora:(rawhide|[0-9]+)(\+updates)?(?:/(\w+))?")


def list_metalink(location: str, selection: Selection) -> Listing:
    return choose(packages(_mirrored(location)), selection)


def list_fedora(location: str, selection: Selection) -> Listing:
    if not (match := _FEDORA.fullmatch(location)) or match.group(1, 2) == ("rawhide", "+updates"):
        raise UsageError(
            f"{location} names no Fedora release", "try fedora:42/s390x or fedora:rawhide/x86_64"
        )
    release, updates, arch = match.groups()
    if not (arches := [arch] if arch else selection.machines):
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
    for arch, name in product(dict.fromkeys(map(dnf.base_arch, arches)), names):
        query = urlencode({"repo": name, "arch": arch})
        with listing.problems.noting(metalink := f"{server}/metalink?{query}"):
            offered += packages(_mirrored(metalink))
    listing.extend(choose(offered, selection))
    return listing


def list_repo_file(location: str, selection: Selection) -> Listing:
    """Its enabled repositories, which compete for the newest build as they do in dnf."""
    listing = Listing()
    offered: list[Ref] = []
    seen = set()
    for name, section in dnf.enabled_sections(_read(location)).items():
        for arch in selection.machines or [""]:
            settings = {
                key: dnf.expanded(section.get(key, ""), arch, shown(location))
                for key in ("metalink", "mirrorlist", "baseurl")
            }
            if (identity := tuple(settings.values())) not in seen:
                seen.add(identity)
                with listing.problems.noting(f"{location} [{name}]"):
                    offered += packages(_repository(settings, trusted=not urls.is_url(location)))
    listing.extend(choose(offered, selection))
    return listing


def _read(location: str) -> str:
    return text_of(web.call(location)) if urls.is_url(location) else read_text(location)


def _mirrored(location: str) -> Repository:
    """dnf takes either a metalink or a plain list of URLs under either name."""
    text = _read(location).strip()
    if text.startswith("<"):
        return parse_metalink(text.encode())
    return Repository(tuple(filter(urls.is_url, map(str.strip, text.splitlines()))))


def parse_metalink(data: bytes) -> Repository:
    for file in records([data], "metalink", "file", ("hash", "url")):
        if file.attributes.get("name") == "repomd.xml":
            return Repository(_bases(file), repomd_checksums=_strongest_checksums(file))
    raise MalformedInput("the metalink lists no repomd.xml", "check the release and the architecture")


def _bases(file: Record) -> tuple[str, ...]:
    links = [field for field in file.fields if field.name == "url" and urls.is_url(field.text.strip())]
    # Highest preference first. They are numbers, so a longer one is higher.
    links.sort(key=lambda link: (len(rank := link.attributes.get("preference", "")), rank), reverse=True)
    return tuple(urls.without(link.text.strip(), REPOMD) for link in links)


def _strongest_checksums(file: Record) -> tuple[str, ...]:
    """Of the current repomd.xml, and of the recent ones that mirrors may still have."""
    for algorithm in checksums.ALGORITHMS:
        if hashes := [
            f.text for f in file.fields if f.name == "hash" and f.attributes.get("type") == algorithm
        ]:
            return tuple(checksums.checksum(algorithm, digits) for digits in hashes)
    return ()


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
    return Repository(tuple(filter(urls.is_url, bases)) or (urls.web_address(bases[0]),))
