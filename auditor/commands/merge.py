"""Joins the results of shards.

Merging concludes from the facts of all shards at once, because reach, waivers, recordings and what counts as
"not checked" depend on every package.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.audit.shards import MAX_SHARDS
from unwind_audit.auditor.engine import Engine
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.store import converter
from unwind_audit.auditor.store.saved_results import load_result
from unwind_audit.auditor.store.version import scanner_version
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.reports.model.result import Problem, Result

_MISSING_NAMED = 10


@dataclass(frozen=True, slots=True)
class _Part:
    index: int
    count: int
    options: Options
    collected: Collected


def merge(paths: Sequence[str], overrides: Mapping[str, Any]) -> Result:
    """With the options of the shards, but for `overrides`. A shard that is amiss makes it incomplete."""
    parts: dict[int, _Part] = {}
    problems = []
    for path in paths:
        try:
            part = _load(path)
            _check_fit(part, parts)
            parts[part.index] = part
        except UnreadableInput as error:
            message = error.message.removeprefix(f"{shown(path)}: ")
            problems.append(Problem(input=shown(path), message=message, hint=error.hint))
    if not parts:
        raise UnreadableInput(f"{problems[0].input}: {problems[0].message}", problems[0].hint)
    first = parts[min(parts)]
    options = replace(first.options, **overrides)
    gatekeeper = pipeline.gatekeeper_for(options)
    collected = _joined([parts[index].collected for index in sorted(parts)])
    collected.problems += problems + _missing(parts, first.count)
    with Engine(options.jobs, options.use_cache) as engine:
        pipeline.second_look(engine, collected)  # Only of binaries whose debug file fell in another shard.
    return pipeline.conclude(collected, options, gatekeeper)


def _load(path: str) -> _Part:
    shard = load_result(path).shard
    if shard is None or not 1 <= shard.index <= shard.count <= MAX_SHARDS:
        raise MalformedInput("not the result of a shard", "make it with `--shard I/N -o FILE.json`")
    if shard.state.get("scanner") != scanner_version():
        raise MalformedInput(
            "another version of unwind-audit made it", "run the shards and the merge with the same one"
        )
    options = converter.from_plain(shard.state.get("options"), Options)
    return _Part(
        shard.index, shard.count, options, converter.from_plain(shard.state.get("collected"), Collected)
    )


def _check_fit(part: _Part, others: Mapping[int, _Part]) -> None:
    if (other := next(iter(others.values()), None)) is None:
        return
    if part.count != other.count:
        raise MalformedInput(f"it is one of {part.count} shards, and the first is one of {other.count}")
    if part.index in others:
        raise MalformedInput(f"shard {part.index}/{part.count} is given twice")
    if part.options != other.options:
        raise MalformedInput(f"it was run with other options than shard {other.index}/{other.count}")
    if part.collected.fingerprint != other.collected.fingerprint:
        raise MalformedInput(
            f"its inputs held other files than those of shard {other.index}/{other.count}",
            "if the repository changed between them, run the shards again",
        )


def _missing(parts: Mapping[int, _Part], count: int) -> list[Problem]:
    absent = [index for index in range(1, count + 1) if index not in parts]
    message = "its result is missing, so its packages were not audited"
    problems = [Problem(input=f"shard {index}/{count}", message=message) for index in absent[:_MISSING_NAMED]]
    if len(absent) > _MISSING_NAMED:
        problems.append(
            Problem(input=f"{len(absent) - _MISSING_NAMED:,} more shards", message="also missing")
        )
    return problems


def _joined(parts: Sequence[Collected]) -> Collected:
    # Two shards can have fetched the same debug file.
    packages = {package.input: package for part in parts for package in part.packages}
    return replace(
        parts[0],
        packages=list(packages.values()),
        refs={name: ref for part in parts for name, ref in part.refs.items()},
        recordings=[ref for part in parts for ref in part.recordings],
        problems=[problem for part in parts for problem in part.problems],
    )
