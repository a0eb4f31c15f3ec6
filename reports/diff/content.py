"""Gives the sentences and tables about packages that the formats of a Diff share."""

from collections.abc import Iterable, Sequence

from unwind_audit.reports.content import overview
from unwind_audit.reports.content.cells import BLANK, Cell, Code, Figure, StatusWord, Table
from unwind_audit.reports.content.figures import size
from unwind_audit.reports.model.diff import KINDS, Detail, Diff, Sizes, Total
from unwind_audit.text import counted, listed

SIZES_LEAD = (
    "These are the sizes of the code and unwind tables in rebuilt binaries. A new version changes them too."
)

_DETAILS = 4


def title(diff: Diff) -> str:
    return f"{diff.old.input} and {diff.new.input}"


def provenance(diff: Diff) -> str:
    both = (
        f"{side.input} (unwind-audit {side.version}, policy {side.policy})" for side in (diff.old, diff.new)
    )
    return "Compared: {} and {}.".format(*both)


def verdict(diff: Diff) -> tuple[str, str]:
    """Returns `incomplete`, `regressed` or `passed`, and the sentence that goes with it."""
    counts = ", ".join(f"{count:,} {kind}" for kind, count in diff.total.packages.items() if count)
    sentence = (
        f"Of {counted(len(diff.changes), 'package build')}: {counts}." if counts else "No package to compare."
    )
    if diff.complete:
        return ("regressed", sentence) if diff.regressed else ("passed", f"No regression. {sentence}")
    unread = [side.input for side in (diff.old, diff.new) if not side.complete]
    return "incomplete", f"Not all of {listed(unread)} was compared. {sentence}" if unread else sentence


def growth(old: int, new: int) -> Figure:
    if old == new or not old:
        return Figure("0%" if old == new else "n/a", 0)
    share = 100 * (new - old) / old
    return Figure(f"{share:+.1f}%" if abs(share) >= 0.1 else f"{new - old:+,} B", share)


def size_sentence(sizes: Sizes) -> str:
    code, tables = growth(sizes.old_code, sizes.new_code), growth(sizes.old_tables, sizes.new_tables)
    return f"The size of the rebuilt code changed by {code.text}, and of its unwind tables by {tables.text}."


def remains(diff: Diff) -> str:
    """Says what is still to do on the new side, with the states that `track` gives."""
    chains = diff.total.new_chains
    faulty = chains.get("off", 0) + chains.get("partial", 0)
    parts = [f"{counted(faulty, 'binary does', 'binaries do')} not keep the chain yet."] if faulty else []
    if unknown := chains.get("unknown", 0):
        parts.append(f"{counted(unknown, 'binary', 'binaries')} could not be judged.")
    if waiting := len({source.name for source in diff.sources if source.state == "waiting"}):
        parts.append(f"{counted(waiting, 'source package has', 'source packages have')} not been rebuilt.")
    if blocked := [source for source in diff.sources if source.state == "blocked"]:
        names, first = (
            sorted({each.name for each in blocked}),
            sorted({n for each in blocked for n in each.waits_for}),
        )
        parts.append(
            f"{listed(names)} linked old static libraries, and must be rebuilt after {listed(first)}."
        )
    if sources := list(dict.fromkeys(work.source for work in diff.remaining)):
        parts.append(
            f"{listed(sources)} {'needs' if len(sources) == 1 else 'need'} more than the new default flags."
        )
    return " ".join(parts) or "Every compared binary keeps the chain."


def what_changed(details: Iterable[Detail]) -> str:
    """Sums up details, as in `chain off to on (/usr/bin/a and 2 more); eh-frame is fixed (/usr/bin/a)`."""
    paths: dict[str, dict[str, None]] = {}
    for detail in details:
        paths.setdefault(detail.message, {})[detail.path] = None
    lines = [f"{message} ({listed(list(files), 1)})" for message, files in paths.items()]
    more = [counted(len(lines) - _DETAILS, "more change")] if len(lines) > _DETAILS else []
    return "; ".join(lines[:_DETAILS] + more)


def _totals(diff: Diff) -> Sequence[Total]:
    return [*diff.architectures, diff.total] if len(diff.architectures) > 1 else diff.architectures


def totals(diff: Diff) -> Table:
    return Table(
        (
            "Architecture",
            *map(str.capitalize, KINDS),
            "Binaries that kept the chain",
            "Binaries that keep it now",
        ),
        _totals(diff),
        lambda total: (
            total.arch,
            *total.packages.values(),
            *(
                Figure(overview.walkable(chains), chains.get("on", 0))
                for chains in (total.old_chains, total.new_chains)
            ),
        ),
    )


def sizes(diff: Diff) -> Table:
    def pair(old: int, new: int) -> Sequence[Cell]:
        return Figure(size(old), old), Figure(size(new), new), growth(old, new)

    return Table(
        ("Architecture", "Code before", "Code after", "Change", "Tables before", "Tables after", "Change"),
        [total for total in _totals(diff) if total.sizes.old_code],
        lambda total: (
            total.arch,
            *pair(total.sizes.old_code, total.sizes.new_code),
            *pair(total.sizes.old_tables, total.sizes.new_tables),
        ),
    )


def changes(diff: Diff, with_unchanged: bool) -> Table:
    return Table(
        ("Package", "Architecture", "Change", "Version", "What changed", "Code size"),
        [each for each in diff.changes if with_unchanged or each.change != "unchanged" or each.details],
        lambda each: (
            each.package,
            each.arch,
            StatusWord(each.change),
            " to ".join(dict.fromkeys(filter(None, (each.old_version, each.new_version)))),
            what_changed(each.details),
            growth(each.sizes.old_code, each.sizes.new_code) if each.sizes.old_code else BLANK,
        ),
    )


def problems(diff: Diff) -> Table:
    return Table(
        ("Side", "Input", "Problem"),
        [(side.input, problem) for side in (diff.old, diff.new) for problem in side.problems],
        lambda pair: (pair[0], Code(pair[1].input), pair[1].message),
    )
