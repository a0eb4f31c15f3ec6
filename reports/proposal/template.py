"""Lays evidence out under the headings of Fedora's Change template, and marks what the owner must write."""

from collections.abc import Iterable, Iterator, Sequence

from unwind_audit.frozen import frozen
from unwind_audit.reports.content import distribution, overview, tables
from unwind_audit.reports.content.cells import Prose
from unwind_audit.reports.model.diff import FlagChange
from unwind_audit.reports.model.work import MissingDefault
from unwind_audit.reports.proposal import change
from unwind_audit.reports.proposal.markup import Block, Bullets, CodeBlock, Heading, Paragraph, sections

TO_FILL = "Owner to fill:"


@frozen(kw_only=True)
class Sections:
    """Holds the parts of a proposal that an audit or a `diff` fills with its evidence."""

    changes: Sequence[FlagChange]
    summary: Iterable[Block]
    description: Iterable[Block]
    benefit: Iterable[Block]
    scope: Iterable[Block]
    commands: Sequence[str]  # Those that reproduce the figures.
    provenance: str


def filled(given: Sections) -> Iterator[Block]:
    """Yields the whole template. Where no package is to gain a flag, it yields the evidence alone."""
    changes = given.changes

    def if_proposed(blocks: Iterable[Block]) -> Iterable[Block]:
        return blocks if changes else ()

    def to_fill(what: str) -> Iterable[Block]:
        return if_proposed([Paragraph(what, TO_FILL)])

    def prose(text: str) -> Iterable[Block]:
        return if_proposed([Paragraph(Prose(text))])

    return sections(
        {
            "Summary": given.summary,
            "Owner": to_fill("your name, account and e-mail address."),
            "Current status": to_fill(
                "the targeted release, the date, the tickets and the page's categories."
            ),
            "Detailed Description": [*if_proposed(_the_change(changes)), *given.description],
            "Feedback": to_fill("what the community said, and why you did not take the alternatives."),
            "Benefit to Fedora": [*prose(change.BENEFIT), *given.benefit],
            "Scope": [*if_proposed(_scope(changes)), *given.scope],
            "Upgrade/compatibility impact": prose(change.compatibility(changes)),
            "Early Testing (Optional)": to_fill("whether you ask for help with testing before the rebuild."),
            "How To Test": _how_to_test(given.commands),
            "User Experience": prose(change.USER_EXPERIENCE),
            "Dependencies": prose(f"{change.kernel_needed(changes)} {change.DEPENDENCIES}"),
            "Contingency Plan": if_proposed([Bullets(_CONTINGENCY)]),
            "Documentation": [*map(Paragraph, map(Prose, overview.METHOD)), Paragraph(given.provenance)],
            "Release Notes": prose(change.release_note(changes)),
        }
    )


_CONTINGENCY = (
    "Contingency mechanism: take the option out of the default flags again. Packages that were built with it "
    "can stay, since they work together with those that were not.",
    Paragraph("the last day on which that can be decided.", f"Contingency deadline. {TO_FILL}"),
    Paragraph("yes or no.", f"Blocks release? {TO_FILL}"),
)


def cautions(sentences: Iterable[str]) -> Iterator[Paragraph]:
    return (Paragraph(Prose(sentence), "Caution.") for sentence in sentences)


def unrepaired(default: MissingDefault) -> Iterator[Block]:
    """Yields the packages that new default flags are known not to repair."""
    yield Heading(3, f"What the default flags will not repair on {default.arch}")
    yield Paragraph(f"{distribution.UNREPAIRED}:" if default.unrepaired else distribution.ALL_REPAIRED)
    yield tables.unrepaired(default)


def _the_change(changes: Sequence[FlagChange]) -> Iterator[Block]:
    yield from (Paragraph(Prose(text)) for text in change.mechanisms(changes))
    for kind in change.packagings(changes):
        yield Paragraph(Prose(change.how_it_is_made(changes, kind)))
        yield Paragraph(change.OPT_OUT[kind], "Opting out.")
        yield CodeBlock(change.opt_out_lines(changes, kind))


def _scope(changes: Sequence[FlagChange]) -> Iterator[Block]:
    yield Bullets(
        [
            "Proposal owners: change the default flags, and follow the rebuild until each package is done.",
            "Other developers: nothing, unless a package ignores the default flags or has to opt out.",
            Paragraph("the ticket. Each package needs one rebuild.", f"Release engineering. {TO_FILL}"),
            "Policies and guidelines: the documentation of the build flags gains the option and the opt-out.",
            "Trademark approval: not needed.",
            Paragraph("the objective that this serves, if any.", f"Alignment with the strategy. {TO_FILL}"),
        ]
    )
    yield Heading(3, "What cannot be known in advance")
    yield Bullets(change.UNKNOWNS)


def _how_to_test(commands: Iterable[str]) -> Iterator[Block]:
    yield Paragraph(
        "The first command checks a package. The others show the stacks of a program of your own."
    )
    yield CodeBlock(
        ["unwind-audit PACKAGE", "unwind-audit record -o my.uac -- COMMAND", "unwind-audit replay my.uac"]
    )
    if given := list(filter(None, commands)):
        yield Paragraph("To reproduce the figures of this page:")
        yield CodeBlock(given)
