"""Hand-built Results."""

import dataclasses
import html
from pathlib import Path

from unwind_audit.reports.formats import render
from unwind_audit.reports.model import projection as p
from unwind_audit.reports.model import recording as e
from unwind_audit.reports.model import result as r
from unwind_audit.reports.model.codec import to_json


def binary(path="/usr/bin/tool", chain="on", **fields):
    keeps = {"on": 40, "partial": 25}.get(chain, 0)
    functions = r.Verdicts(keeps=keeps, breaks=40 - keeps, leaf=9)
    defaults = {"functions": functions, "covered_percent": 99.5, "code_size": 20_000, "table_size": 3_000}
    return r.Binary(path=path, build_id="5a" * 20, chain=chain, **defaults | fields)


def package(name="tool", *binaries, arch="s390x", **fields):
    defaults = {"version": "1.0-1", "source": name, "input": f"{name}.rpm", "digest": "sha256:" + "ab" * 32}
    return r.Package(name=name, arch=arch, binaries=binaries, **defaults | fields)


def finding(package="tool", path="/usr/bin/tool", rule="backchain", **fields):
    defaults = {
        "severity": "error",
        "arch": "s390x",
        "message": "40 of 40 calling functions store no back chain: the build ignored the flags",
        "fails": True,
        "id": f"{rule}:{package}:{path}",
        "source": package,
        "cause": "flags-ignored",
        "fix": "Append to `CFLAGS` in the Makefile instead of overwriting it.",
        "evidence": ("OPTFLAGS has -mbackchain",),
        "functions": ("parse", "hash"),
        "function_count": 40,
        "extent": 100,
    }
    return r.Finding(rule=rule, package=package, path=path, **defaults | fields)


def recording(path="perf.data", **fields):
    """main calls serve, which calls parse in libmid, which calls hash."""
    names = (("main", "tool"), ("serve", "tool"), ("parse", "libmid.so.1"), ("hash", "libleaf.so.1"))
    defaults = {
        "arch": "s390x",
        "samples": 1000,
        "outcomes": e.Outcomes(exact=300, near=112, gaps=330, broken=201, inconclusive=57),
        "blame": (
            e.Blame(
                name="libmid",
                samples=500,
                alone=400,
                functions=(
                    e.BlamedFunction(name="parse", module="libmid.so.1", verdict="breaks", samples=480),
                ),
            ),
            e.Blame(name="glibc", samples=131, alone=31),
        ),
        "plan": (
            e.Estimate(rebuild=("libmid",), sound_low=780, sound_high=812),
            e.Estimate(rebuild=("libmid", "glibc"), sound_low=870, sound_high=905),
        ),
        "ceiling": e.Ceiling(
            sound_low=870,
            sound_high=905,
            unsound=(e.Share(cause="assembly", title="Assembly without a frame", samples=38),),
            inexact=(e.Share(cause="leaf", title="Leaves and prologues", samples=112),),
        ),
        "basis": "recorded",
        "inconclusive": (e.Share(cause="outside-capture", title="The dump ran out", samples=57),),
        "kernel_release": "6.12.0",
        "walker": "s390x-6.10",
        "walkers": (e.WalkerOutcomes(walker="s390x-6.7", outcomes=e.Outcomes(near=400, broken=600)),),
        "agreement": e.Agreement(equal=940, prefix=57, different=3),
        "sframe": e.SframeForecast(whole=900, compared=943),
        "modules": (
            e.RecordedModule(
                path="/usr/lib64/libmid.so.1", build_id="5a" * 20, matched_by="build-id", package="libmid"
            ),
            e.RecordedModule(path="/opt/plugin.so", build_id=None, matched_by="nothing"),
        ),
        "flames": e.Flames(
            frames=tuple(e.Frame(name=name, module=module) for name, module in names),
            stacks=(
                e.Stack(samples=412, kernel=(0, 1), reference=(0, 1)),
                e.Stack(samples=330, kernel=(0, 2, 3), reference=(0, 1, 2, 3), lost=(1,)),
                e.Stack(samples=201, kernel=(2,), reference=(0, 1, 2), lost=(0, 1)),
            ),
            omitted=57,
        ),
        "advice": (
            e.Advice(check="dumps", cause="short-dump", samples=57, message="Deep.", fix="Dump more."),
        ),
        "notes": ("12 records were lost.",),
        "digest": "sha256:" + "cd" * 32,
    }
    return e.Recording(path=path, **defaults | fields)


def projection(name="journalctl", **fields):
    """The recording's call paths, carried over."""
    recorded = recording()
    defaults = {
        "arch": "s390x",
        "samples": 1000,
        "sound_low": 0,
        "sound_high": 30,
        "blame": recorded.blame,
        "plan": (
            e.Estimate(rebuild=("libmid",), sound_low=500, sound_high=600),
            e.Estimate(rebuild=("libmid", "glibc"), sound_low=900, sound_high=960),
            e.Estimate(rebuild=("libmid", "glibc", "zip"), sound_low=901, sound_high=961),
        ),
        "absent": ("libzstd",),
        "bundled": True,
        "title": f"{name} --verify",
        "recorded_on": "Debian 12 (s390x)",
        "uncertain": (e.Share(cause="absent", title="modules that the tree lacks", samples=30),),
        "unsound": recorded.ceiling.unsound,
        "modules": (p.MatchedModule(name="libmid", path="/usr/lib64/libmid.so.1", package="libmid"),),
        "flames": recorded.flames,
    }
    return p.Projection(name=name, **defaults | fields)


def result(packages=(), findings=(), **fields):
    complete = not fields.get("problems")
    defaults = {
        "complete": complete,
        "passed": complete and not any(each.fails for each in findings),
        "run": r.Run(version="0.1.0", date="2026-01-02", command="unwind-audit repo/", inputs=("repo/",)),
        "checks": (
            r.Check(
                rule="backchain",
                arch="s390x",
                severity="error",
                passed=2,
                failed=len(findings),
                flags="-mbackchain",
            ),
        ),
        "rules": (
            r.RuleText(id="backchain", title="No back chain", explanation="Why.\n\nUse `-mbackchain`."),
        ),
    }
    return r.Result(packages=tuple(packages), findings=tuple(findings), **defaults | fields)


def full_result():
    """Something in every part of a Result."""
    library = "/usr/lib64/libmid.so.1"
    return result(
        [
            package(
                "tool", binary(), skipped=(r.Skipped(path="/usr/lib/firmware/a.elf", reason="firmware"),)
            ),
            package("libmid", binary(library, "off")),
            package("legacy", binary("/usr/bin/legacy", "partial")),
            package(
                "zip",
                binary("/usr/bin/zip"),
                binary("/usr/bin/blob", "unknown", reason="packed"),
                arch="x86_64",
            ),
        ],
        [
            finding("libmid", library),
            finding("legacy", "/usr/bin/legacy", waived=True, fails=False, waiver=0),
            finding("zip", "/usr/bin/zip", "cfi-gap", severity="warning", fails=False, arch="x86_64"),
        ],
        problems=(r.Problem(input="cut.rpm", message="the payload ends early", hint="fetch it again"),),
        recordings=(recording(),),
        projections=(projection(),),
        illustrations=(recording("demo/none", label="flags on none"),),
        unchecked=(
            r.Unchecked(
                rule="debuglink", arch="s390x", reason="no debuginfo was given", count=3, examples=(library,)
            ),
        ),
        waivers=(
            r.Waiver(
                package="legacy",
                rule="backchain",
                reason="hand-tuned",
                status="used",
                bug="https://bugs.example/1",
                findings=1,
            ),
            r.Waiver(
                package="old",
                rule="eh-frame",
                reason="was slow",
                status="expired",
                expires="2025-01-01",
                place="waivers.toml:9",
            ),
            r.Waiver(
                package="gone",
                rule="eh-frame",
                reason="retired",
                status="unused",
                arch="s390x",
                path="/usr/*",
                function="f*",
            ),
        ),
        reach=r.Reach(
            programs_checked=3,
            programs=(
                r.ProgramReach(
                    package="tool",
                    arch="s390x",
                    path="/usr/bin/tool",
                    chain="on",
                    lacking=("libmid.so.1",),
                    absent=("libc.so.6",),
                ),
            ),
            libraries=(
                r.LibraryReach(soname="libc.so.6", arch="s390x", programs=3),
                r.LibraryReach(
                    soname="libmid.so.1",
                    arch="s390x",
                    programs=1,
                    chain="off",
                    package="libmid",
                    source="libmid",
                ),
            ),
        ),
        builds=(
            r.Build(package="tool", chroot="fedora-rawhide-s390x", state="succeeded", build_id=7),
            r.Build(package="gcc", chroot="fedora-rawhide-s390x", state="failed", build_id=8),
        ),
    )


def renamed(value, name):
    """`value` with `name` in place of every free text in it."""
    if isinstance(value, tuple):
        return tuple(name if isinstance(item, str) else renamed(item, name) for item in value)
    if not dataclasses.is_dataclass(value):
        return value
    texts = {each.name for each in dataclasses.fields(value) if each.type in (str, str | None)}
    members = (each.name for each in dataclasses.fields(value))
    return type(value)(
        **{key: name if key in texts else renamed(getattr(value, key), name) for key in members}
    )


def large_result(count):
    """`count` source packages, of which every third fails."""
    names = [f"pkg{number:05}" for number in range(count)]
    packages = [
        package(name, binary(f"/usr/bin/{name}", "on" if i % 3 else "off")) for i, name in enumerate(names)
    ]
    return result(packages, [finding(name, f"/usr/bin/{name}") for name in names[::3]])


def said(result, format="text"):
    """The words of a format, without its line breaks and its escapes."""
    return " ".join(html.unescape(render(result, format)).replace("\\", "").split())


def save(result, path):
    Path(path).write_text(to_json(result))
    return path
