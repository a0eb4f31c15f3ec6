"""Splits a run between machines that share nothing. A shard's result carries the facts that it collected."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.inputs.refs import Ref, shown
from unwind_audit.auditor.store import converter
from unwind_audit.auditor.store.disk_table import spilled_to_disk
from unwind_audit.auditor.store.version import scanner_version
from unwind_audit.errors import MalformedInput
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Result, Shard
from unwind_audit.rules.facts.package import PackageFacts

MAX_SHARDS = 999_999


def select(refs: Iterable[Ref], index: int, count: int) -> list[Ref]:
    """Returns the files of shard `index`, from 1. A source package stays in its shard as others change.

    Loose files name no source, and any may be the debug file of any other: they all share one shard.
    """
    return [ref for ref in refs if int.from_bytes(_digest(ref.source or ref.name)) % count == index - 1]


def fingerprint(refs: Iterable[Ref]) -> str:
    """Returns a digest of all that a run would read, whichever mirror or directory it comes from."""
    files = sorted((os.path.basename(ref.shown), ref.checksum or str(ref.size)) for ref in refs)
    return _digest(files).hex()


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


@frozen
class Part:
    """Holds what a shard hands to `merge`."""

    index: int
    count: int
    scanner: str
    options: Options
    collected: Collected  # Without its packages,
    packages: Iterable[PackageFacts]  # which come once, and raise `MalformedInput` if they are damaged.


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
        base=tuple(map(shown, options.base)),
        kernel=options.kernel and shown(options.kernel),
        shard=None,
        jobs=None,
        use_cache=True,
        scheduler=None,
    )
    packages = spilled_to_disk(map(converter.to_plain, collected.packages))
    state = {
        "scanner": scanner_version(),
        "options": converter.to_plain(deciding),
        "collected": {**converter.to_plain(shareable), "packages": packages},
    }
    return replace(result, shard=Shard(index=options.shard[0], count=options.shard[1], state=state))


def detach(result: Result) -> Part:
    """Reads the state of a shard. Facts only gain fields with defaults, so any release's will do."""
    shard = result.shard
    if shard is None or not 1 <= shard.index <= shard.count <= MAX_SHARDS:
        raise MalformedInput("not the result of a shard", "make it with `--shard I/N -o FILE.json`")
    plain = shard.state.get("collected")
    collected = converter.from_plain(plain, Collected)
    packages = plain.get("packages", ()) if isinstance(plain, dict) else None
    if not isinstance(packages, Sequence):
        raise MalformedInput("the shard has no list of packages")
    return Part(
        shard.index,
        shard.count,
        str(shard.state.get("scanner")),
        converter.from_plain(shard.state.get("options"), Options),
        collected,
        (converter.from_plain(package, PackageFacts) for package in packages),
    )


def _without_secrets(ref: Ref) -> Ref:
    ref = replace(ref, listed_in=None, copies="", access=None)
    return replace(ref, location=ref.shown, mirrors=tuple(map(shown, ref.mirrors))) if ref.remote else ref
