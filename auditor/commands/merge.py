"""Joins the results of shards.

Merging concludes from the facts of all shards at once, because reach, waivers, recordings and what counts as
"not checked" depend on every package.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from unwind_audit.auditor.audit import pipeline, shards
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.scanning import Scanner
from unwind_audit.auditor.audit.shards import Part
from unwind_audit.auditor.engine import Engine
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.store.saved_results import load_result
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.reports.model.result import Problem, Result
from unwind_audit.rules.facts.joined import JoinedBinary

_MISSING_NAMED = 10


def merge(paths: Sequence[str], overrides: Mapping[str, Any]) -> Result:
    """Joins shards under their own options and `overrides`. A faulty shard makes the result incomplete."""
    parts: dict[int, Part] = {}
    problems = []
    collected = None
    for path in paths:
        try:
            part = shards.detach(load_result(path))
            _check_fit(part, parts)
            collected = collected or replace(part.collected, refs={}, recordings=[], problems=[])
            _absorb(collected, part)
            parts[part.index] = part
        except UnreadableInput as error:
            message = error.message.removeprefix(f"{shown(path)}: ")
            problems.append(Problem(input=shown(path), message=message, hint=error.hint))
    if not (parts and collected):
        raise UnreadableInput(f"{problems[0].input}: {problems[0].message}", problems[0].hint)
    first = parts[min(parts)]
    options = replace(first.options, **overrides)
    gatekeeper = pipeline.gatekeeper_for(options)
    collected.inputs, collected.builds = first.collected.inputs, first.collected.builds
    collected.recordings = [ref for index in sorted(parts) for ref in parts[index].collected.recordings]
    collected.problems += problems + _missing(parts, first.count)
    homes = {input: index for index, part in parts.items() for input in part.collected.refs}
    with Engine(options.jobs, options.use_cache) as engine:
        scanner = Scanner(engine, collected, options)
        parted = (binary for binary in collected.joiner if _was_apart(binary, homes))
        return pipeline.conclude(collected, options, gatekeeper, lambda: scanner.second_look(parted))


def _absorb(collected: Collected, part: Part) -> None:
    for package in part.packages:
        if package.input not in collected.packages:  # Two shards can have fetched the same debug file.
            collected.add(package, part.collected.refs.get(package.input))
    collected.problems += part.collected.problems


def _was_apart(binary: JoinedBinary, homes: Mapping[str, int]) -> bool:
    """Tells whether a binary was in another shard than its debug file, and so had no second look."""
    holders = filter(None, (binary.debug.package, binary.debug.dwz_package))
    return any(homes.get(holder.input) != homes.get(binary.package.input) for holder in holders)


def _check_fit(part: Part, others: Mapping[int, Part]) -> None:
    if (other := next(iter(others.values()), None)) is None:
        return
    if part.count != other.count:
        raise MalformedInput(f"it is one of {part.count} shards, and the first is one of {other.count}")
    if part.index in others:
        raise MalformedInput(f"shard {part.index}/{part.count} is given twice")
    if part.scanner != other.scanner:
        raise MalformedInput(
            f"another version of unwind-audit made it than shard {other.index}/{other.count}",
            "run all shards with the same one",
        )
    if part.options != other.options:
        raise MalformedInput(f"it was run with other options than shard {other.index}/{other.count}")
    if part.collected.fingerprint != other.collected.fingerprint:
        raise MalformedInput(
            f"its inputs held other files than those of shard {other.index}/{other.count}",
            "if the repository changed between them, run the shards again",
        )


def _missing(parts: Mapping[int, Part], count: int) -> list[Problem]:
    absent = [index for index in range(1, count + 1) if index not in parts]
    message = "its result is missing, so its packages were not audited"
    problems = [Problem(input=f"shard {index}/{count}", message=message) for index in absent[:_MISSING_NAMED]]
    if len(absent) > _MISSING_NAMED:
        problems.append(
            Problem(input=f"{len(absent) - _MISSING_NAMED:,} more shards", message="also missing")
        )
    return problems
