"""Projects and builds of Copr, through its api_3."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from unwind_audit.auditor.inputs.refs import Listing, Selection
from unwind_audit.auditor.sources import urls
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.copr_api import Api
from unwind_audit.auditor.sources.copr_builds import CoprBuild
from unwind_audit.auditor.sources.replies import field
from unwind_audit.auditor.sources.repository import Repository, packages
from unwind_audit.errors import UnreadableInput, UsageError
from unwind_audit.reports.model.result import Build

FRONTEND_VARIABLE = "UNWIND_AUDIT_COPR_URL"
FRONTEND = "https://copr.fedorainfracloud.org"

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
        selection = replace(selection, packages=(package,))
    return _Copr(frontend, selection).project(f"@{owner}" if group else owner, project, None)


class _Copr:
    def __init__(self, frontend: str, selection: Selection) -> None:
        self._api = Api(frontend)
        self._selection = selection

    def project(self, owner: str, directory: str, chroot: str | None) -> Listing:
        """`directory` is the project's name, or that of a side repository such as PROJECT:pr:7."""
        name, side, _ = directory.partition(":")
        project = self._api.get("project/", ownername=owner, projectname=name)
        repositories = field(project, "chroot_repos", dict)
        chroots = self._chroots(repositories, chroot)
        listing = Listing()
        for each in chroots:
            with listing.problems.noting(f"copr:{owner}/{directory}/{each}"):
                url = _repository_url(
                    project, urls.web_address(repositories[each]), directory if side else ""
                )
                listing.extend(choose(packages(Repository((url,))), self._selection))
        with listing.problems.noting(f"copr:{owner}/{directory}"):
            listing.builds += self._latest_builds(owner, name, directory, chroots)
        return listing

    def build(self, number: int, chroot: str | None) -> Listing:
        build = CoprBuild(self._api, number)
        listing = Listing()
        for each in self._chroots(build.chroots, chroot):
            state = build.state(each)
            listing.builds.append(Build(package=build.source, chroot=each, state=state, build_id=number))
            if state == "skipped" or (build.is_branch(each) and not chroot):  # ExcludeArch skips one.
                continue
            with listing.problems.noting(f"copr:{number}/{each}"):
                if state not in _BUILT:
                    raise UnreadableInput(f"there are no packages to audit: the build's state is {state}")
                listing.extend(choose(build.refs(each), self._selection))
        return listing

    def _chroots(self, offered: Iterable[str], named: str | None) -> list[str]:
        offered, arches = sorted(offered), self._selection.machines
        chroots = [
            each for each in offered if not arches or self._selection.wants_arch(each.rpartition("-")[2])
        ]
        if named:
            chroots = [named] if named in offered else []
        if not chroots:
            wanted = named or f"for {', '.join(sorted(arches)) or 'any architecture'}"
            raise UnreadableInput(f"it has no chroot {wanted}", f"it has: {', '.join(offered) or 'none'}")
        return chroots

    def _latest_builds(self, owner: str, name: str, directory: str, chroots: list[str]) -> list[Build]:
        side = {} if directory == name else {"project_dirname": directory}
        monitor = self._api.get("monitor", ownername=owner, projectname=name, **side)
        latest = {
            field(item, "name", str): field(item, "chroots", dict)
            for item in field(monitor, "packages", list)
        }
        if not side:  # The monitor leaves out a package that was never built.
            for item in self._api.pages("package/list", ownername=owner, projectname=name):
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


def _repository_url(project: Any, url: str, side: str) -> str:
    """`url` is the public repository, which in devel mode lacks the newest builds."""
    above, _, chroot = url.rstrip("/").rpartition("/")
    if side:
        above = f"{above.rpartition('/')[0]}/{side}"
    if not project.get("devel_mode"):
        return f"{above}/{chroot}/"
    return f"{above}/{chroot}{'-' if project.get('storage') == 'pulp' else '/'}devel/"
