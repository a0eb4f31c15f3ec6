"""Defines the options that commands share. Together they make a command's one `options` argument."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.inputs.refs import Selection

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def _arches(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for given in names for name in given.split(",") if name)


def _shard(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, such as 2/8")
    return int(match[1]), int(match[2])


def _walker(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    from unwind_audit.unwind.walks.kernel import variant_names

    chosen: str = click.Choice(variant_names(), case_sensitive=False).convert(name, param, ctx)
    return chosen


ARCH = click.option(
    "--arch", multiple=True, metavar="ARCH", callback=_arches, help="Only this architecture. Repeatable."
)
PACKAGE = click.option(
    "--package",
    multiple=True,
    metavar="GLOB",
    help="Only packages or source packages of this name. Repeatable.",
)
SELECTION = (
    ARCH,
    PACKAGE,
    click.option(
        "--all-builds", is_flag=True, help="Every build that a repository holds, not only the newest."
    ),
)
POLICY = (
    click.option(
        "--policy",
        metavar="NAME|FILE",
        help="What to require: default, fedora, fedora-backchain, rhel, ubuntu, "
        "debian, openembedded, or a TOML file.",
    ),
)
GATE = (
    *POLICY,
    click.option(
        "--waivers", multiple=True, metavar="FILE", help="A TOML file of accepted findings. Repeatable."
    ),
    click.option(
        "--baseline", metavar="RESULT", help="Fail only on what is new or worse than in this saved result."
    ),
    click.option(
        "--fail-on",
        type=click.Choice(["error", "warning", "never"], case_sensitive=False),
        help="The lowest severity that fails the run.  [default: error]",
    ),
    click.option("--config", metavar="FILE", help="Settings to use in place of ./unwind-audit.toml."),
)
SAMPLES = (
    click.option(
        "--samples",
        multiple=True,
        metavar="RECORDING",
        help="Also unwind this perf.data or corpus. Repeatable.",
    ),
)
VERIFY_CFI = (
    click.option("--verify-cfi", is_flag=True, help="Check the unwind tables against the machine code."),
)
KERNEL = (
    click.option(
        "--kernel",
        metavar="INPUT",
        help="The guest's kernel: an image or a package.  [default: the one among its packages]",
    ),
)
GUEST = (
    click.option(
        "--run",
        multiple=True,
        metavar="COMMAND",
        help="Boot the packages in an emulated guest, and record this shell command there. Repeatable.",
    ),
    click.option(
        "--workload",
        "workloads",
        multiple=True,
        metavar="NAME|FILE|all",
        help="Record this workload in a guest. `all` is each shipped one that can run. Repeatable.",
    ),
    click.option(
        "--base",
        multiple=True,
        metavar="INPUT",
        help="Packages that a guest or a replay needs beside the tree. They are not audited. Repeatable.",
    ),
    *KERNEL,
)
MODULES = (
    click.option(
        "--sysroot",
        "sysroots",
        multiple=True,
        metavar="DIR",
        type=click.Path(exists=True),
        help="Find recorded binaries under this directory (vdso.so at its top) "
        "or in this perf archive. Repeatable.",
    ),
    click.option(
        "--debuginfod",
        multiple=True,
        metavar="URL",
        help="Ask this server for debug files and recorded binaries. Repeatable.",
    ),
    click.option(
        "--trust-stack-size",
        is_flag=True,
        help="Use whole stack dumps from a kernel that marks them all as empty.",
    ),
)
CHOICE = (
    click.option(
        "--event",
        metavar="NAME",
        help="Only the samples of this event.  [default: the first that measures time]",
    ),
    click.option(
        "--process",
        "processes",
        multiple=True,
        metavar="PID|NAME",
        help="Only the samples of this process, or of the threads of this name. Repeatable.",
    ),
)
WALKER = (
    click.option(
        "--walker",
        metavar="VARIANT",
        callback=_walker,
        help="Judge a replay of this kernel walker, whatever the recording's kernel: "
        "s390x-6.7, s390x-6.10 or s390x-6.19.",
    ),
)
FORECAST = (
    click.option(
        "--assume-rebuilt",
        multiple=True,
        metavar="PACKAGE",
        help="Estimate the rebuild of this source package, in place of the plan. Repeatable.",
    ),
)
ENGINE = (
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Worker processes.  [default: one per CPU]",
    ),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
)
CLUSTER = (
    click.option("--scheduler", metavar="tcp://HOST:PORT", help="Scan on this dask.distributed cluster."),
    click.option("--shard", metavar="I/N", callback=_shard, help="Audit only part I of N, for `merge`."),
)

_FIELDS = {field.name for field in dataclasses.fields(Options)} - {"selection", "use_cache"}
_SETTINGS = ("policy", "waivers", "baseline", "fail_on", "jobs", "arch", "package")


def with_options(*groups: tuple[Decorator, ...]) -> Decorator:
    """Adds these groups to a command. With GATE, the settings file fills in what the command line omits."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**given: Any) -> Any:
            if "config" in given:
                _fill_in_settings(given)
            options = _take_options(given)
            return command(options=options, **given)

        decorated: Command = wrapper
        for option in reversed([option for group in groups for option in group]):
            decorated = option(decorated)
        return decorated

    return decorate


def _fill_in_settings(given: dict[str, Any]) -> None:
    from unwind_audit.auditor.audit.settings import load_settings

    settings = load_settings(given.pop("config"))
    given["settings"] = settings.file
    given["filters"] = settings.narrowing([name for name in _SETTINGS if given.get(name, True)])
    for name in _SETTINGS:
        if name in given and not given[name]:
            given[name] = getattr(settings, name)
    if "html_dir" in given and not given["files"] and not given["format"]:  # The outputs of a Result.
        given["files"] = tuple(map(Path, settings.output))


def _take_options(given: dict[str, Any]) -> Options:
    selection = Selection(
        given.pop("arch", ()),
        given.pop("package", ()),
        given.pop("all_builds", False),
        with_libraries=given.pop("with_libraries", False),
    )
    values = {name: value for name in _FIELDS if (value := given.pop(name, None))}
    return Options(selection=selection, use_cache=not given.pop("no_cache", False), **values)
