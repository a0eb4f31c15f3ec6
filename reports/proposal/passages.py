"""What the proposal of one audit and that of a `diff` both say."""

from collections.abc import Iterable, Iterator

from unwind_audit.reports.content import distribution, overview, tables
from unwind_audit.reports.content.cells import Prose
from unwind_audit.reports.model.work import MissingDefault
from unwind_audit.reports.proposal.markup import Block, CodeBlock, Heading, Paragraph


def cautions(sentences: Iterable[str]) -> Iterator[Block]:
    return (Paragraph(Prose(sentence), "Caution.") for sentence in sentences)


def missing_default(default: MissingDefault) -> Iterator[Block]:
    yield Heading(3, distribution.title(default))
    yield Paragraph(Prose(distribution.evidence(default)))
    yield Paragraph(Prose(distribution.fix(default)), "Fix.")
    yield Paragraph(f"{distribution.UNREPAIRED}:" if default.unrepaired else distribution.ALL_REPAIRED)
    yield tables.unrepaired(default)


def how_to_test(commands: Iterable[str]) -> Iterator[Block]:
    if given := list(filter(None, commands)):
        yield Paragraph("To reproduce the figures:")
        yield CodeBlock(given)
    yield Paragraph("To check one package, and to see the stacks of a program of your own:")
    yield CodeBlock(
        ["unwind-audit PACKAGE", "unwind-audit record -- COMMAND", "unwind-audit replay RECORDING"]
    )


def method(provenance: str) -> Iterator[Block]:
    yield from (Paragraph(Prose(paragraph)) for paragraph in overview.METHOD)
    yield Paragraph(provenance)
