"""Groups a binary's verdicts by function name, which is all that two builds of it have in common."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from unwind_audit.errors import UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.symbols import Symbols, read_symbols
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict


@frozen
class FunctionKind:
    verdict: Verdict
    origin: Origin = Origin.COMPILED
    takes_register: bool = False

    @property
    def at_fault(self) -> bool:
        return self.takes_register or self.verdict in (Verdict.SKIPS, Verdict.BREAKS)


@frozen
class FunctionGroup:
    kind: FunctionKind
    count: int
    names: tuple[str, ...] = ()  # Raw symbols, of those that have one.


def grouped_by_kind(functions: Iterable[Function], elf: Elf, debug: Elf | None) -> tuple[FunctionGroup, ...]:
    try:
        symbols = read_symbols(elf, debug)
    except UnreadableInput:  # The verdicts stand without names, and the rules report the damage.
        symbols = Symbols({})
    counts: Counter[tuple[Verdict, Origin, bool]] = Counter()
    names = defaultdict(list)
    for function in functions:
        kind = function.verdict, function.origin, function.takes_register
        counts[kind] += 1
        symbol = symbols.symbol_at(function.start)
        if symbol is not None:
            names[kind].append(symbol.name)
    return tuple(FunctionGroup(FunctionKind(*kind), counts[kind], tuple(names[kind])) for kind in counts)
