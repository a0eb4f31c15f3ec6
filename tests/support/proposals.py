"""Two small sides of a rebuild on s390x, with a recording of each."""

import html
from dataclasses import replace

from support.results import binary, finding, package, recording, result
from unwind_audit.auditor.commands.diff import compare
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.diff import formats
from unwind_audit.reports.model.recording import Blame, Outcomes, Repair
from unwind_audit.reports.model.result import Check

REPAIRS = (
    Repair(blockers=("libmid",), certain=368, doubtful=32),
    Repair(blockers=("glibc", "libmid"), certain=70),
    Repair(blockers=("glibc",), certain=20),
)
BEFORE = recording("git", workload="git", emulated=True, instructions=100_000_000, repairs=REPAIRS)
AFTER = replace(
    BEFORE,
    outcomes=Outcomes(exact=790, broken=153, inconclusive=57),
    instructions=104_110_000,
    blame=(Blame(name="glibc", samples=131),),
)


def side(rebuilt, recordings=(), *, code_size=20_400, package_fields=None, **fields):
    """libmid and glibc. Those in `rebuilt` keep the chain, and have this code size and these fields."""

    def built(name, build_id):
        chain, size = ("on", code_size) if name in rebuilt else ("off", 20_000)
        made = package(name, replace(binary(f"/lib/{name}.so", chain, code_size=size), build_id=build_id))
        return replace(made, **package_fields or {})

    packages = [built("libmid", "5a" * 20), built("glibc", "77" * 20)]
    findings = [finding(each.name, each.binaries[0].path) for each in packages if each.name not in rebuilt]
    checks = (Check(rule="backchain", arch="s390x", severity="error", flags="-mbackchain"),)
    return replace(result(packages, findings, recordings=tuple(recordings), **fields), checks=checks)


def compared(old, new):
    return compare(old, new, ("before/", "after/"), Selection())


def diff(before=(BEFORE,), after=(AFTER,), rebuilt=("libmid",)):
    return compared(side((), before), side(rebuilt, after))


def said(of, format):
    """The diff in this format, on one line and without escapes."""
    text = "".join(formats.pieces_with_charts(of, format, None)[0])
    return " ".join(html.unescape(text).replace("\\", "").split())
