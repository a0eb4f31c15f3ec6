"""Turns what the user named into the files to read."""

from collections.abc import Sequence

from unwind_audit.auditor.sources.local import walk
from unwind_audit.auditor.sources.refs import Listing, Selection, shown
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.result import Problem


def resolve(inputs: Sequence[str], selection: Selection) -> Listing:
    """An input that fails is a problem, and the rest go on."""
    listing = Listing()
    for location in inputs:
        try:
            listing.extend(walk(location, selection))
        except UnreadableInput as error:
            listing.problems.append(Problem(input=shown(location), message=error.message, hint=error.hint))
    return listing
