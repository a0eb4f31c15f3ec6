"""Lists the repositories that a metalink, a mirror list, a `.repo` file or a Fedora release names."""

import os
import re
from dataclasses import replace
from itertools import product
from urllib.parse import unquote, urlencode

from unwind_audit.auditor.inputs.access import Access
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
    """Lists the enabled repositories of a `.repo` file, whose packages compete as they do in dnf."""
    listing, trusted = Listing(), not urls.is_url(location)
    offered: list[Ref] = []
    priorities: dict[Ref | None, int] = {}
    seen = set()
    for name, values in dnf.enabled_sections(read_anywhere(location)).items():
        for arch in selection.machines or [""]:
            with listing.problems.noting(place := f"{location} [{name}]"):
                if (settings := dnf.read_section(values, arch, shown(location), trusted)) in seen:
                    continue
                seen.add(settings)
                if settings.ignored:
                    listing.warn(f"{place}: these settings are ignored: {', '.join(settings.ignored)}")
                if settings.access and not settings.access.verify:
                    listing.warn(f"{place}: sslverify is off, so the server's certificate is not checked")
                refs = list(filter(settings.offers, packages(_repository(settings, trusted))))
                priorities.update((ref.listed_in, settings.priority) for ref in refs[:1])
                offered += refs
    listing.extend(choose(offered, selection, priorities))
    return listing


def read_anywhere(location: str, access: Access | None = None) -> str:
    """Returns the text of a small file, on this machine or on a server."""
    return text_of(web.call(location, access=access)) if urls.is_url(location) else read_text(location)


def _mirrored(location: str, access: Access | None = None) -> Repository:
    """Reads a metalink or a plain list of URLs, since dnf takes either under either name."""
    text = read_anywhere(location, access).strip()
    if text.startswith("<"):
        return replace(parse_metalink(text.encode()), access=access)
    return Repository(tuple(filter(urls.is_url, map(str.strip, text.splitlines()))), access=access)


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
    """Returns the checksums of the current repomd.xml, and of recent ones that mirrors may still have."""
    for algorithm in checksums.ALGORITHMS:
        if hashes := [
            f.text for f in file.fields if f.name == "hash" and f.attributes.get("type") == algorithm
        ]:
            return tuple(checksums.checksum(algorithm, digits) for digits in hashes)
    return ()


def _repository(settings: dnf.RepoSettings, trusted: bool) -> Repository:
    """Finds a section's repository. Only a `trusted` file, the user's own, may name a local directory."""
    bases = settings.bases
    if settings.mirror_list:
        try:
            return _mirrored(urls.web_address(settings.mirror_list), settings.access)
        except UnreadableInput:
            if not bases:
                raise
    if not bases:
        raise MalformedInput("it has no baseurl, metalink or mirrorlist")
    if trusted and bases[0].startswith("file://"):
        folder = unquote(urls.split(bases[0]).path)
        return Repository((folder,), remote=False, root=folder)
    mirrors = tuple(filter(urls.is_url, bases)) or (urls.web_address(bases[0]),)
    return Repository(mirrors, access=settings.access)
