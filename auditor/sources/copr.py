"""Projects and builds of Copr, through its api_3."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlencode

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources import urls, web
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.replies import field, rpm_file_name
from unwind_audit.auditor.sources.repository import Repository, packages
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput, UsageError
from unwind_audit.reports.model.result import Build

FRONTEND_VARIABLE = "UNWIND_AUDIT_COPR_URL"
FRONTEND = "https://copr.fedorainfracloud.org"
PAGE = 1000
MAX_PAGES = 1000

_BUILD = re.compile(r"([0-9]{1,18})(?:/([\w.+-]+-[\w.+-]+-\w+))?")
_PROJECT = re.compile(r"(@?[^/@]+)/([^/]+)(?:/([^/]+))?")
_WEB_BUILD = re.compile(r"(?:g/[^/]+/[^/]+/|[^/]+/[^/]+/)?build/([0-9]{1,18})")
_WEB_PROJECT = re.compile(r"(g/)?([^/]+)/([^/]+)(?:/package/([^/]+))?(?:/.*)?")
_BUILT = ("succeeded", "forked")


def list_copr(location: str, selection: Selection) -> Listing:
    """`copr:OWNER/PROJECT[/CHROOT]` or `copr:BUILD[/CHROOT]`."""
    copr = _Copr(os.environ.get(FRONTEND_VARIABLE) or FRONTEND, selection)
    name = location.removeprefix("copr:").strip("/")
    if match := _BUILD.fullmatch(name):
        return copr.build(int(match[1]), match[2])
    if match := _PROJECT.fullmatch(name):
        return copr.project(match[1], match[2], match[3])
    raise UsageError(
        f"{location} names nothing in Copr", "write copr:OWNER/PROJECT[/CHROOT] or copr:BUILD_ID"
    )


def list_copr_page(url: str, selection: Selection) -> Listing:
    """The address of a page, on any instance of Copr."""
    frontend, _, page = url.partition("/coprs/")
    page = unquote(re.split("[?#]", page)[0]).strip("/")
    if match := _WEB_BUILD.fullmatch(page):
        return _Copr(frontend, selection).build(int(match[1]), None)
    if not (match := _WEB_PROJECT.fullmatch(page)):
        raise UnreadableInput("this page of Copr is about no project or build")
    group, owner, project, package = match.groups()
    if package and not selection.packages:
        selection = Selection(selection.arches, (package,), selection.all_builds)
    return _Copr(frontend, selection).project(f"@{owner}" if group else owner, project, None)


class _Copr:
    def __init__(self, frontend: str, selection: Selection) -> None:
        self._frontend = frontend.rstrip("/")
        self._selection = selection

    def project(self, owner: str, directory: str, chroot: str | None) -> Listing:
        """`directory` is the project's name, or that of a side repository such as PROJECT:pr:7."""
        name, side, _ = directory.partition(":")
        project = self._get("project/", ownername=owner, projectname=name)
        repositories = field(project, "chroot_repos", dict)
        chroots = self._chroots(repositories, chroot)
        listing = Listing()
        for each in chroots:
            with listing.noting(f"copr:{owner}/{directory}/{each}"):
                url = _repository_url(
                    project, urls.web_address(repositories[each]), directory if side else ""
                )
                listing.extend(choose(packages(Repository((url,))), self._selection))
        with listing.noting(f"copr:{owner}/{directory}"):
            listing.builds += self._latest_builds(owner, name, directory, chroots)
        return listing

    def build(self, number: int, chroot: str | None) -> Listing:
        build = self._get(f"build/{number}")
        source = field(field(build, "source_package", dict, {}), "name", str, "")
        results = {
            field(item, "name", str): item for item in self._pages("build-chroot/list", build_id=number)
        }
        if not results:
            raise UnreadableInput(f"the build has no packages: its state is {field(build, 'state', str)}")
        listing = Listing()
        for each in self._chroots(results, chroot):
            state = field(results[each], "state", str)
            listing.builds.append(Build(package=source, chroot=each, state=state, build_id=number))
            with listing.noting(f"copr:{number}/{each}"):
                if state in _BUILT:
                    listing.extend(choose(self._built(number, source, results[each]), self._selection))
                elif state != "skipped":  # As by ExcludeArch.
                    raise UnreadableInput(f"there are no packages to audit: the build's state is {state}")
        return listing

    def _built(self, number: int, source: str, result: Any) -> Iterator[Ref]:
        folder = urls.web_address(field(result, "result_url", str))
        reply = self._get("build-chroot/built-packages", build_id=number, chrootname=result["name"])
        if not (rpms := field(reply, "packages", list)):
            raise UnreadableInput("Copr lists no packages for this build", "name its project instead")
        for rpm in rpms:
            # With Pulp the directory holds no RPM, but this address redirects to it.
            yield Ref(
                urls.below(folder, rpm_file_name(rpm)),
                Kind.RPM,
                remote=True,
                name=rpm["name"],
                arch=rpm["arch"],
                source=source,
                build=f"copr:{number}",
                revision=f"copr {number} {result.get('ended_on')}",  # A finished build never changes.
            )

    def _chroots(self, offered: Iterable[str], named: str | None) -> list[str]:
        offered = sorted(offered)
        arches = {"i386" if arch == "i686" else arch for arch in self._selection.arches} - {"noarch"}
        chroots = [each for each in offered if not arches or each.rpartition("-")[2] in arches]
        if named:
            chroots = [named] if named in offered else []
        if not chroots:
            wanted = named or f"for {', '.join(sorted(arches)) or 'any architecture'}"
            raise UnreadableInput(f"it has no chroot {wanted}", f"it has: {', '.join(offered) or 'none'}")
        return chroots

    def _latest_builds(self, owner: str, name: str, directory: str, chroots: list[str]) -> list[Build]:
        side = {} if directory == name else {"project_dirname": directory}
        monitor = self._get("monitor", ownername=owner, projectname=name, **side)
        latest = {
            field(item, "name", str): field(item, "chroots", dict)
            for item in field(monitor, "packages", list)
        }
        if not side:  # The monitor leaves out a package that was never built.
            for item in self._pages("package/list", ownername=owner, projectname=name):
                latest.setdefault(field(item, "name", str), {})
        return [
            Build(
                package=package,
                chroot=chroot,
                state=field(latest[package].get(chroot), "state", str, "unbuilt"),
                build_id=field(latest[package].get(chroot), "build_id", int, 0) or None,
            )
            for package in sorted(filter(self._selection.wants_name, latest))
            for chroot in chroots
        ]

    def _pages(self, path: str, **query: object) -> Iterator[Any]:
        offset = 0
        for _ in range(MAX_PAGES):
            reply = self._get(path, **query, limit=PAGE, offset=offset, order="id", order_type="ASC")
            items = field(reply, "items", list)
            yield from items
            offset += len(items)
            # Replies give no total, but they repeat the limit that was applied.
            if not items or len(items) < field(reply.get("meta"), "limit", int, PAGE):
                return
        raise LimitExceeded(f"{path} has more than {MAX_PAGES} pages")

    def _get(self, path: str, **query: object) -> Any:
        try:
            return json.loads(web.call(f"{self._frontend}/api_3/{path}?{urlencode(query)}".rstrip("?")))
        except (ValueError, RecursionError) as error:
            raise MalformedInput(f"Copr's reply to {path} is not JSON") from error
        except web.Refused as refusal:
            with suppress(ValueError, RecursionError, MalformedInput):
                refusal.message = f"Copr says: {field(json.loads(refusal.body), 'error', str)[:300]}"
            raise


def _repository_url(project: Any, url: str, side: str) -> str:
    """`url` is the public repository, which in devel mode lacks the newest builds."""
    above, _, chroot = url.rstrip("/").rpartition("/")
    if side:
        above = f"{above.rpartition('/')[0]}/{side}"
    if not project.get("devel_mode"):
        return f"{above}/{chroot}/"
    return f"{above}/{chroot}{'-' if project.get('storage') == 'pulp' else '/'}devel/"
