"""The loops over every function of a binary that its facts need."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.verdicts.function import Function, Origin, Quirk, Verdict


class Faults:
    """The callers, by call state."""

    def __init__(self, functions: list[Function]) -> None:
        self.sound: list[Function] = []  # Compiled, like `lacking`.
        self.lacking: list[Function] = []
        self.assembly: list[Function] = []  # That lacks.
        self.lacking_in_table = 0
        self.quirks: dict[Quirk, int] = {}  # Of `lacking`.
        for function in functions:
            if function.origin is not Origin.COMPILED:
                if function.lacks and function.origin is Origin.ASSEMBLY:
                    self.assembly.append(function)
            elif function.lacks:
                self.lacking.append(function)
                self.lacking_in_table += 1 if function.in_table else 0
                self.quirks[function.quirk] = self.quirks.get(function.quirk, 0) + 1
            elif function.verdict is Verdict.KEEPS:
                self.sound.append(function)


def total_size(functions: list[Function]) -> int:
    size = 0
    for function in functions:
        size += function.size
    return size
