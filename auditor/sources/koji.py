"""Lists the packages of Koji's builds and tasks, through its hub's XML-RPC."""

import os
import re
import xmlrpc.client
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources import urls, web
from unwind_audit.auditor.sources.choice import SOURCE_ARCHES, choose
from unwind_audit.auditor.sources.replies import field, rpm_file_name
from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError
from unwind_audit.rules.config.arches import NO_ARCH

HUB_VARIABLE = "UNWIND_AUDIT_KOJI_HUB"
TOPURL_VARIABLE = "UNWIND_AUDIT_KOJI_TOPURL"
HUB = "https://koji.fedoraproject.org/kojihub"
TOPURL = "https://kojipkgs.fedoraproject.org"

_BUILD_STATES = dict(enumerate(("building", "complete", "deleted", "failed", "canceled")))
_TASK_STATES = dict(enumerate(("free", "open", "closed", "canceled", "assigned", "failed")))
_NAME = re.compile(r"koji(?:[-:]task[:/]([0-9]{1,10})|:([0-9]{1,10})|:([^/\s]+-[^/\s-]+-[^/\s-]+))")
_RPM_FILE = re.compile(r"([^/]+)-[^/-]+-[^/-]+\.(\w+)\.rpm")
_LARGEST_ID = 2**31 - 1


def list_koji(location: str, selection: Selection) -> Listing:
    """Lists `koji:NVR`, `koji:BUILD_ID` or `koji-task:TASK_ID`."""
    if not (match := _NAME.fullmatch(location)):
        hint = "write koji:NAME-VERSION-RELEASE, koji:BUILD_ID or koji-task:TASK_ID"
        raise UsageError(f"{location} names nothing in Koji", hint)
    task, build, nvr = match.groups()
    koji = _Koji(os.environ.get(HUB_VARIABLE) or HUB, selection)
    return koji.task(_number(task)) if task else koji.build(nvr or _number(build))


def list_koji_page(url: str, selection: Selection) -> Listing:
    """Lists the build or task of a `buildinfo` or `taskinfo` page, through the hub of that Koji."""
    page = urls.split(url)
    hub = os.environ.get(HUB_VARIABLE)
    if not hub:
        hub = HUB if page.netloc == urls.split(HUB).netloc else f"{page.scheme}://{page.netloc}/kojihub"
    query = parse_qs(page.query)
    if page.path.endswith("/taskinfo"):
        return _Koji(hub, selection).task(_number(query.get("taskID", [""])[0]))
    return _Koji(hub, selection).build(_number(query.get("buildID", [""])[0]))


def _number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", text) or int(text) > _LARGEST_ID:
        raise UnreadableInput("it gives no valid number of a build or task")
    return int(text)


class _Koji:
    def __init__(self, hub: str, selection: Selection) -> None:
        self._hub = hub
        self._selection = selection
        usual = TOPURL if hub == HUB else hub.rstrip("/").rpartition("/")[0] + "/kojifiles"
        self._topurl = os.environ.get(TOPURL_VARIABLE) or usual

    def build(self, name: str | int) -> Listing:
        if (build := self._call("getBuild", name)) is None:
            hint = f"for a task or a scratch build, write koji-task:{name}" if isinstance(name, int) else ""
            raise UnreadableInput("Koji has no such build", hint)
        if (state := _BUILD_STATES.get(field(build, "state", int), "unknown")) != "complete":
            raise UnreadableInput(f"there are no packages to audit: the build's state is {state}")
        folder = "packages/" + "/".join(field(build, key, str) for key in ("name", "version", "release"))
        volume = field(build, "volume_name", str, "DEFAULT")
        refs = [
            Ref(
                self._url(volume, f"{folder}/{field(rpm, 'arch', str)}/{rpm_file_name(rpm)}"),
                Kind.RPM,
                remote=True,
                size=field(rpm, "size", int, 0),
                name=rpm["name"],
                arch=rpm["arch"],
                source=build["name"],
                build=folder,
                revision=field(rpm, "payloadhash", str, ""),
            )
            for rpm in self._list("listRPMs", buildID=field(build, "id", int))
        ]
        return choose(refs, self._selection)

    def task(self, number: int) -> Listing:
        if (task := self._call("getTaskInfo", number)) is None:
            raise UnreadableInput("Koji has no such task")
        tasks = [task] if field(task, "method", str) == "buildArch" else self._list("getTaskChildren", number)
        if not (tasks := [each for each in tasks if field(each, "method", str) == "buildArch"]):
            raise UnreadableInput(f"the task has built no packages: its state is {_state(task)}")
        wanted = [each for each in tasks if self._wants(each)]
        listing = Listing(filtered=len(wanted) < len(tasks))
        refs: list[Ref] = []
        for each in wanted:
            with listing.problems.noting(f"koji-task:{field(each, 'id', int)}"):
                refs += self._outputs(each, f"koji-task:{number}")
        source = _source_among(refs)
        if not source and refs and self._selection.packages:
            source = self._source([each for each in tasks if each not in wanted], wanted[0])
        listing.extend(choose((replace(ref, source=source) for ref in refs), self._selection))
        return listing

    def _wants(self, task: Any) -> bool:
        # The label is the architecture of the packages; `arch` is that of the builder.
        arch = field(task, "label", str, "") or field(task, "arch", str, "")
        return not arch or self._selection.wants_arch(arch) or self._selection.wants_arch(NO_ARCH)

    def _source(self, others: list[Any], task: Any) -> str:
        """Returns the source package's name. Only the first architecture's task keeps the source RPM."""
        for each in others:
            with suppress(UnreadableInput):
                if source := _source_among(self._outputs(each, "")):
                    return source
        path = next(iter(self._list("getTaskRequest", task["id"])), "")
        if not (file := _RPM_FILE.fullmatch(str(path).rpartition("/")[2])):
            raise UnreadableInput("Koji does not name its source package", "leave out --package")
        return file[1]

    def _outputs(self, task: Any, build: str) -> Iterator[Ref]:
        number = task["id"]
        if (state := _state(task)) != "closed":
            raise UnreadableInput(f"there are no packages to audit: the task's state is {state}")
        outputs = self._call("listTaskOutput", number, all_volumes=True)
        names = sorted(filter(None, outputs)) if isinstance(outputs, dict) else []
        if not (files := [match for name in names if (match := _RPM_FILE.fullmatch(name))]):
            raise UnreadableInput(
                "the task's packages are gone", "Koji soon deletes them; name the build instead"
            )
        for file in files:
            volume = next(iter(field(outputs, file[0], list)), "DEFAULT")
            url = self._url(volume, f"work/tasks/{number % 10000}/{number}/{file[0]}")
            # What a closed task left never changes.
            yield Ref(url, Kind.RPM, remote=True, name=file[1], arch=file[2], build=build, revision=build)

    def _url(self, volume: str, path: str) -> str:
        return urls.below(self._topurl, path if volume == "DEFAULT" else f"vol/{volume}/{path}")

    def _list(self, method: str, *arguments: object, **keywords: object) -> list[Any]:
        return field({method: self._call(method, *arguments, **keywords)}, method, list)

    def _call(self, method: str, *arguments: Any, **keywords: object) -> Any:
        if keywords:
            arguments = (*arguments, {**keywords, "__starstar": True})
        try:
            request = xmlrpc.client.dumps(arguments, method).encode()
        except (OverflowError, UnicodeError) as error:
            raise MalformedInput(f"cannot ask Koji to {method}: {error}") from error
        reply = web.call(self._hub, request)
        # Only a DOCTYPE can declare entities. A NUL would show UTF-16, in which we could not see one.
        if b"<!DOCTYPE" in reply or b"\0" in reply:
            raise MalformedInput(f"{self._hub} is not a Koji hub", f"set {HUB_VARIABLE}")
        try:
            return xmlrpc.client.loads(reply)[0][0]
        except xmlrpc.client.Fault as fault:
            raise UnreadableInput(f"Koji says: {str(fault.faultString)[:300]}") from fault
        except Exception as error:  # The library lets the errors of expat and of its own converters through.
            raise MalformedInput(
                f"Koji's reply to {method} is not XML-RPC", f"check {HUB_VARIABLE}"
            ) from error


def _state(task: Any) -> str:
    return _TASK_STATES.get(field(task, "state", int), "unknown")


def _source_among(refs: Iterable[Ref]) -> str:
    return next((ref.name for ref in refs if ref.arch in SOURCE_ARCHES), "")
