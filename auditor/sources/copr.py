"""Lists the packages of a Copr project or build, through its api_3.

With Pulp as its storage, a build's directory holds no RPM. Its addresses redirect to the chroot's repository,
which keeps one file of each name: that of the latest build.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlencode

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources import urls, web
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.replies import field, rpm_file_name
from unwind_audit.auditor.sources.repository import Repository, packages
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput, UsageError
from unwind_audit.reports.model.result import Build

PAGE = 1000
MAX_PAGES = 1000


class Api:
    def __init__(self, frontend: str) -> None:
        self._frontend = frontend.rstrip("/")

    def pages(self, path: str, **query: object) -> Iterator[Any]:
        offset = 0
        for _ in range(MAX_PAGES):
            reply = self.get(path, **query, limit=PAGE, offset=offset, order="id", order_type="ASC")
            items = field(reply, "items", list)
            yield from items
            offset += len(items)
            # Replies give no total, but they repeat the limit that was applied.
            if not items or len(items) < field(reply.get("meta"), "limit", int, PAGE):
                return
        raise LimitExceeded(f"{path} has more than {MAX_PAGES} pages")

    def get(self, path: str, **query: object) -> Any:
        try:
            return json.loads(web.call(f"{self._frontend}/api_3/{path}?{urlencode(query)}".rstrip("?")))
        except (ValueError, RecursionError) as error:
            raise MalformedInput(f"Copr's reply to {path} is not JSON") from error
        except web.Refused as refusal:
            with suppress(ValueError, RecursionError, MalformedInput):
                refusal.message = f"Copr says: {field(json.loads(refusal.body), 'error', str)[:300]}"
            raise


class CoprBuild:
    def __init__(self, api: Api, number: int) -> None:
        self._api, self._number = api, number
        self._build = api.get(f"build/{number}")
        self.source = field(_source_package(self._build), "name", str, "")
        items = api.pages("build-chroot/list", build_id=number)
        self.chroots = {field(item, "name", str): item for item in items}
        if not self.chroots:
            raise UnreadableInput(
                f"the build has no packages: its state is {field(self._build, 'state', str)}"
            )

    def state(self, chroot: str) -> str:
        return field(self.chroots[chroot], "state", str)

    def is_branch(self, chroot: str) -> bool:
        """Returns whether it is the copy that a Rawhide build gains when Fedora branches."""
        siblings = (each for each in self.chroots if each.rpartition("-")[2] == chroot.rpartition("-")[2])
        return self.state(chroot) == "forked" and "succeeded" in map(self.state, siblings)

    def refs(self, chroot: str) -> list[Ref]:
        result = self.chroots[chroot]
        folder = urls.web_address(field(result, "result_url", str))
        if not (rpms := self._rpms(self._number, chroot)):
            raise UnreadableInput("Copr lists no packages for this build", "name its project instead")
        if self._project.get("storage") == "pulp":
            self._check_not_replaced(chroot, rpms)
            if self._project.get("devel_mode"):
                above, _, directory = folder.rstrip("/").rpartition("/")
                folder = f"{above}-devel/{directory}"
        ended = field(result, "ended_on", int, 0)
        return [
            Ref(
                urls.below(folder, name),
                Kind.RPM,
                remote=True,
                name=rpm["name"],
                arch=rpm["arch"],
                source=self.source,
                build=f"copr:{self._number}",
                revision=f"copr {self._number} {ended}",
                built_by=ended,
            )
            for name, rpm in rpms.items()
        ]

    @cached_property
    def _names(self) -> dict[str, str]:
        return {key: field(self._build, key, str) for key in ("ownername", "projectname")}

    @cached_property
    def _project(self) -> dict[str, Any]:
        return field({"project": self._api.get("project/", **self._names)}, "project", dict)

    @cached_property
    def _rebuilds(self) -> list[Any]:
        """Returns the later builds of the same version for the same repository."""
        with suppress(web.NotFound):  # The files' own dates are checked as well.
            return [
                other
                for other in self._api.pages("build/list", **self._names, packagename=self.source)
                if field(other, "id", int) > self._number
                and _source_package(other).get("version") == _source_package(self._build).get("version")
                and other.get("project_dirname") == self._build.get("project_dirname")
            ]
        return []

    def _check_not_replaced(self, chroot: str, files: Collection[str]) -> None:
        for other in self._rebuilds:
            if chroot in field(other, "chroots", list):
                rpms = self._rpms(other["id"], chroot)
                if any(name in files and rpm["arch"] != "src" for name, rpm in rpms.items()):
                    raise UnreadableInput(
                        f"build {other['id']} has replaced its files, since it has the same version",
                        "give a rebuild another release, or save a build's result before it is rebuilt",
                    )

    def _rpms(self, number: int, chroot: str) -> dict[str, Any]:
        """Returns the packages of a build by the names of their files."""
        reply = self._api.get("build-chroot/built-packages", build_id=number, chrootname=chroot)
        return {rpm_file_name(rpm): rpm for rpm in field(reply, "packages", list)}


def _source_package(build: Any) -> dict[str, Any]:
    return field(build, "source_package", dict, {})


FRONTEND_VARIABLE = "UNWIND_AUDIT_COPR_URL"
FRONTEND = "https://copr.fedorainfracloud.org"

_BUILD = re.compile(r"([0-9]{1,18})(?:/([\w.+-]+-[\w.+-]+-\w+))?")
_PROJECT = re.compile(r"(@?[^/@]+)/([^/]+)(?:/([^/]+))?")
_WEB_BUILD = re.compile(r"(?:g/[^/]+/[^/]+/|[^/]+/[^/]+/)?build/([0-9]{1,18})")
_WEB_PROJECT = re.compile(r"(g/)?([^/]+)/([^/]+)(?:/package/([^/]+))?(?:/.*)?")
_BUILT = ("succeeded", "forked")


def list_copr(location: str, selection: Selection) -> Listing:
    """Lists `copr:OWNER/PROJECT[/CHROOT]` or `copr:BUILD[/CHROOT]`."""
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
    """Lists the project or build that a page is about, on any instance of Copr."""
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
        """Lists a project. `directory` is its name, or that of a side repository such as PROJECT:pr:7."""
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
    """Returns the repository with the newest builds, which in devel mode is not the public `url`."""
    above, _, chroot = url.rstrip("/").rpartition("/")
    if side:
        above = f"{above.rpartition('/')[0]}/{side}"
    if not project.get("devel_mode"):
        return f"{above}/{chroot}/"
    return f"{above}/{chroot}{'-' if project.get('storage') == 'pulp' else '/'}devel/"
