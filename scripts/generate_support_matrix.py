"""Rewrites the table of architectures in docs/reference/support.md from unwind/arch."""

import re
from pathlib import Path

from unwind_audit.auditor.record.guest.qemu import machines
from unwind_audit.unwind.architecture import Architecture, ChainKind, ability, architectures
from unwind_audit.unwind.verdicts.isa import CODE
from unwind_audit.unwind.walks.convention import FRAMES
from unwind_audit.unwind.walks.kernel import walkers_of

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/support.md"
CORPORA = PAGE.parents[1] / "tests/accuracy/data/corpora"
COLUMNS = (
    "Architecture",
    "The kernel follows",
    "Flags",
    "Function verdicts",
    "Replay of the kernel's walker",
    "Reference walk",
    "Guest",
    "Tested on real recordings",
)


def row(arch: Architecture) -> tuple[str, ...]:
    def said(has: object) -> str:
        return "yes" if has else "no"

    recorded = (CORPORA / f"{arch.name}-all.uac").exists()
    rest = (said(ability(arch, FRAMES)), said(arch.name in machines()), said(recorded))
    if arch.chain_kind is ChainKind.NONE:
        return arch.name, "nothing", "none helps", "not applicable", "there is none", *rest
    flags = f"`{' '.join(arch.flags)}`" if arch.flags else "none: the ABI requires it"
    variants = len(walkers_of(arch))
    return (
        arch.name,
        arch.chain_register or "the back chain",
        flags + (", the first by default" if arch.keeps_unasked else ""),
        said(ability(arch, CODE)),
        f"{variants} variants" if variants > 1 else said(variants),
        *rest,
    )


def page() -> str:
    rows = [COLUMNS, ("---",) * len(COLUMNS), *map(row, architectures())]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    return re.sub(r"(?m)^\| Architecture \|.*\n(\|.*\n)+", lambda _: table, PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
