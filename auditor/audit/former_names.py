"""Lets a saved result that names loose files be compared with a run that knows their packages."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace

from unwind_audit.auditor.store.disk_table import spilled_to_disk
from unwind_audit.reports.model.result import Finding, Package, Result
from unwind_audit.versions import unversioned

_NAMED_AFTER_A_FILE = ("file", "tar")
_ONCE_READ_AS_TAR = ("image", "conda", "pacman")


def with_current_names(saved: Result, packages: Iterable[Package], inputs: Sequence[str]) -> Result:
    """Returns `saved` with each loose file under the package that has it in the current run of `inputs`."""
    loose = {(p.name, p.arch) for p in saved.packages if p.kind in _NAMED_AFTER_A_FILE}
    if not loose:
        return saved
    owners: dict[tuple[int, str], Package | None] = {}
    for package in packages:
        is_renamed = package.installed_in or package.kind in _ONCE_READ_AS_TAR
        header = replace(package, version="", binaries=(), skipped=()) if is_renamed else None
        for binary in package.binaries:
            for key in _keys(binary.path, inputs):
                owners.setdefault(key, header)
    if not any(owners.values()):
        return saved

    def owner_of(name: str, arch: str, path: str) -> Package | None:
        keys = _keys(path, saved.run.inputs) if (name, arch) in loose else ()
        return next((owners[key] for key in keys if key in owners), None)

    def parts(package: Package) -> Iterable[Package]:
        if (package.name, package.arch) not in loose:
            return [package]
        found = ((owner_of(package.name, package.arch, b.path), b) for b in package.binaries)
        return [replace(owner or package, binaries=(b,)) for owner, b in found] or [package]

    def renamed(finding: Finding) -> Finding:
        owner = owner_of(finding.package, finding.arch, finding.path)
        return (
            replace(finding, package=owner.name, arch=owner.arch, source=owner.source) if owner else finding
        )

    return replace(
        saved,
        packages=spilled_to_disk(part for package in saved.packages for part in parts(package)),
        findings=spilled_to_disk(map(renamed, saved.findings)),
    )


def _keys(path: str, inputs: Sequence[str]) -> Iterable[tuple[int, str]]:
    """Returns ever looser names of a file: its path, its path below its input, and that without versions."""
    path = posixpath.normpath(path)
    roots = (root for each in inputs if path.startswith(root := f"{posixpath.normpath(each)}/"))
    below = posixpath.basename(path) if path in inputs else path.removeprefix(next(roots, ""))
    return enumerate((path, below, unversioned(below)))
