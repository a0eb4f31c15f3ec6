"""Splits a run between machines that share nothing, and joins their results.

A shard's result carries the facts that it collected. Merging concludes from all of them at once, because
reach, waivers, recordings and what counts as "not checked" depend on every package.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unwind_audit.auditor import pipeline, plain
from unwind_audit.auditor.cache.version import scanner_version
from unwind_audit.auditor.engine import Engine
from unwind_audit.auditor.options import Options
from unwind_audit.auditor.pipeline import Collected
from unwind_audit.auditor.results import load_result
from unwind_audit.auditor.sources.refs import Ref, shown
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.reports.result import Problem, Result, Shard

MAX_SHARDS = 999_999
_MISSING_NAMED = 10


@dataclass(frozen=True, slots=True)
class _Part:
    index: int
    count: int
    options: Options
    collected: Collected


def select(refs: Iterable[Ref], index: int, count: int) -> list[Ref]:
    """Those of shard `index`, from 1. A source package stays in its shard as others come and go.

    Loose files name no source, and any may be the debug file of any other: they all share one shard.
    """
    return [ref for ref in refs if int.from_bytes(_digest(ref.source or ref.name)) % count == index - 1]


def fingerprint(refs: Iterable[Ref]) -> str:
    """Of all that a run would read, whichever mirror or directory it is read from."""
    files = sorted((os.path.basename(ref.shown), ref.checksum or str(ref.size)) for ref in refs)
    return _digest(files).hex()


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


def attach(result: Result, collected: Collected, options: Options) -> Result:
    """Marks `result` as that of `options.shard`, with what `merge` needs."""
    assert options.shard
    shareable = replace(
        collected,
        inputs=tuple(map(shown, collected.inputs)),
        refs={name: _without_secrets(ref) for name, ref in collected.refs.items()},
    )
    deciding = replace(
        options,
        debuginfod=tuple(map(shown, options.debuginfod)),
        shard=None,
        jobs=None,
        use_cache=True,
        scheduler=None,
    )
    state = {
        "scanner": scanner_version(),
        "options": plain.to_plain(deciding),
        "collected": plain.to_plain(shareable),
    }
    return replace(result, shard=Shard(index=options.shard[0], count=options.shard[1], state=state))


def _without_secrets(ref: Ref) -> Ref:
    return replace(ref, location=ref.shown, mirrors=tuple(map(shown, ref.mirrors))) if ref.remote else ref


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
    options = plain.from_plain(shard.state.get("options"), Options)
    return _Part(shard.index, shard.count, options, plain.from_plain(shard.state.get("collected"), Collected))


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
