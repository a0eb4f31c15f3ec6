"""Says whose package an unreadable file is, so that no later stage takes it for absent or for clean."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.reading import archive_of, file_name
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts

_FILE_NAMES = (
    re.compile(r"(?P<name>.+)-[^-]+-[^-]+\.(?P<arch>\w+)\.rpm"),
    re.compile(r"(?P<name>[^_]+)_[^_]+_(?P<arch>[\w-]+)\.[du]?deb"),
)


def in_package(problem: Problem, package: PackageFacts | Ref) -> Problem:
    """Returns `problem` with the name, source package and architecture of `package`."""
    return replace(problem, package=package.name, source=package.source, arch=package.arch)


def in_unreadable_file(problem: Problem, ref: Ref) -> Problem:
    """Returns `problem` with the package that a repository, the header or else the file's name gives."""
    if ref.name:
        return in_package(problem, ref)
    if ref.kind in (Kind.RPM, Kind.DEB) and not ref.remote:
        with suppress(UnreadableInput), archive_of(ref) as archive:
            problem = in_package(problem, archive.facts)
    problem = package_of(problem)
    return problem if problem.package else replace(problem, package=file_name(ref))


def package_of(problem: Problem) -> Problem:
    """Returns `problem` with the package that its file's name gives, unless it has one already."""
    for pattern in () if problem.package else _FILE_NAMES:
        if parts := pattern.fullmatch(unquote(problem.input.rpartition("/")[2])):
            return replace(problem, package=parts["name"], arch=parts["arch"])
    return problem
