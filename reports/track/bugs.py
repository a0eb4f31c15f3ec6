"""Writes a short report for each source package that needs a person, ready to be filed as a bug."""

import hashlib
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from urllib.parse import quote

from unwind_audit.reports.content.cells import Address, Code, Prose, Table
from unwind_audit.reports.content.fixes import split_fix
from unwind_audit.reports.model.result import Finding, Provenance
from unwind_audit.reports.model.track import Track, TrackedSource
from unwind_audit.reports.proposal import markup
from unwind_audit.reports.proposal.markup import Block, Bullets, CodeBlock, Heading, Paragraph
from unwind_audit.reports.track import content
from unwind_audit.text import counted, listed

_MAX_STEM = 200
_EVIDENCE = 3


def reports(track: Track) -> Iterator[tuple[str, list[str]]]:
    """Yields the file name and the Markdown of each report."""
    sources = (source for source in track.sources if source.state == "needs-work")
    for name, builds in groupby(sources, lambda source: source.name):
        yield file_name(name), markup.write(_blocks(list(builds), track), "markdown", None)[0]


def file_name(source: str) -> str:
    """Returns SOURCE.md, with whatever could lead out of a folder or hide the file percent-encoded."""
    stem = quote(source, safe="+", errors="backslashreplace")
    if stem[:1] in ".-":
        stem = "".join(f"%{ord(first):02X}" for first in stem[:1]) + stem[1:]
    if len(stem) > _MAX_STEM:
        stem = f"{stem[:_MAX_STEM]}-{hashlib.sha256(stem.encode()).hexdigest()[:8]}"
    return f"{stem}.md"


def _blocks(builds: Sequence[TrackedSource], track: Track) -> Iterator[Block]:
    first = builds[0]
    yield Heading(1, f"{first.name} still breaks profilers' stacks after the rebuild")
    yield Paragraph(
        "Profilers get stacks by following frame pointers, or the back chain on s390x. This package was "
        "rebuilt to keep them, but the files below are not known to do so. A profile that passes through "
        "them loses callers."
    )
    origin = first.provenance or Provenance()
    facts = {
        "Build": Code(f"{first.name}-{first.version}".rstrip("-")),
        "Architecture": listed([build.arch for build in builds], len(builds)),
        "Packager": origin.packager,
        "URL": Address(origin.url),
        "Bug tracker": Address(origin.bug_url),
    }
    yield Table(("Package", first.name), [pair for pair in facts.items() if pair[1]], lambda pair: pair)
    by_fix: dict[tuple[str, str], list[Finding]] = {}
    for finding in (finding for build in builds for finding in build.findings):
        by_fix.setdefault((finding.cause, finding.fix), []).append(finding)
    for findings in by_fix.values():
        yield from _cause(findings)
    if rest := sum(build.files - len(build.findings) for build in builds):
        yield Paragraph(f"The command below names {counted(rest, 'more file' if by_fix else 'file')}.")
    if first.waits_for:
        yield Paragraph(
            f"It also linked {listed(first.archives)}, so rebuild it after {listed(first.waits_for)}."
        )
    yield Heading(2, "Check the repair")
    yield Paragraph(Prose("Build the package again, and run this on the folder that holds the new packages:"))
    policy = ["--policy", first.policy] if by_fix and first.policy != "default" else []
    yield CodeBlock([shlex.join(["unwind-audit", "audit", ".", f"--package={first.name}", *policy])])
    yield Paragraph(content.provenance(track))


def _cause(findings: Sequence[Finding]) -> Iterator[Block]:
    yield Heading(2, f"Cause: {findings[0].cause}")
    yield Table(("File", "What is wrong"), findings, lambda each: (Code(each.path), Prose(each.message)))
    yield Bullets(list(map(Prose, findings[0].evidence[:_EVIDENCE])))
    sentence, lines = split_fix(findings[0].fix)
    yield Paragraph(Prose(sentence), "Fix.")
    if lines:
        yield CodeBlock(lines)
