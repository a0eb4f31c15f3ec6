"""Writes a waiver file that accepts the failures of a result, for its owner to edit."""

import datetime
import glob
import re

from unwind_audit.reports.model.result import Finding, Result
from unwind_audit.rules.config.arches import canonical_arch, is_arch
from unwind_audit.rules.config.document import FORMAT_VERSION

_HEADER = f"""\
# Give each waiver its real reason and, where you can, `bug` and `expires`.
# Use with: unwind-audit --waivers FILE PATH...
version = {FORMAT_VERSION}
"""


def starter_waivers(result: Result, reason: str | None, expires: datetime.date | None) -> str:
    """Returns a waiver for each finding that fails, or would but for a baseline or `--fail-on never`."""
    levels = ("error", "warning") if result.gate.fail_on == "warning" else ("error",)
    wanted = [finding for finding in result.findings if finding.severity in levels and not finding.waived]
    by_place = {(finding.package, finding.arch, finding.path, finding.rule): finding for finding in wanted}
    return "\n".join([_HEADER, *(_waiver(by_place[place], reason, expires) for place in sorted(by_place))])


def _waiver(finding: Finding, reason: str | None, expires: datetime.date | None) -> str:
    entries = {
        "package": _literal(finding.package) or "*",
        "rule": finding.rule,
        "arch": canonical_arch(finding.arch) if is_arch(finding.arch) else _as_glob(finding.arch),
        "path": _literal(finding.path),
        "reason": reason or f"Not yet examined: {finding.message}",
    }
    lines = ["[[waiver]]", *(f"{key} = {_quoted(text)}" for key, text in entries.items() if text)]
    if expires:
        lines.append(f"expires = {expires}")
    return "\n".join(lines) + "\n"


def _literal(name: str) -> str:
    """Returns a glob that matches only `name`, even after blanks at its ends are trimmed."""
    return re.sub(r"\A\s|\s\Z", r"[\g<0>]", glob.escape(name))


def _as_glob(arch: str) -> str:
    """Returns a glob for an architecture that we do not know, since a waiver may not name it outright."""
    return re.sub(r"\A\w", r"[\g<0>]", glob.escape(arch))


def _quoted(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode().replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text) + '"'
