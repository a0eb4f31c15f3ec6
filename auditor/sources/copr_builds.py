"""The files of one build in Copr.

With Pulp as its storage, a build's directory holds no RPM. Its addresses redirect to the chroot's repository,
which keeps one file of each name: that of the latest build.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.sources import urls, web
from unwind_audit.auditor.sources.copr_api import Api
from unwind_audit.auditor.sources.replies import field, rpm_file_name
from unwind_audit.errors import UnreadableInput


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
        """When Fedora branches, Rawhide's builds gain a chroot that copies their files and lists none."""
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
        """Later builds of the same version for the same repository."""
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
        """By the names of their files."""
        reply = self._api.get("build-chroot/built-packages", build_id=number, chrootname=chroot)
        return {rpm_file_name(rpm): rpm for rpm in field(reply, "packages", list)}


def _source_package(build: Any) -> dict[str, Any]:
    return field(build, "source_package", dict, {})
