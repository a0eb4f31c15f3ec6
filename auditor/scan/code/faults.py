"""Holds the loops over every function of a binary that its facts need."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.verdicts.function import Function, Origin, Quirk


class Faults:
    """Holds the functions at fault, sorted by who can repair them."""

    def __init__(self, functions: list[Function]) -> None:
        self.lacking: list[Function] = []
        self.leaves: list[Function] = []  # That take the frame register, and are not known to be assembly.
        self.assembly: list[Function] = []  # At fault. Leaves come first: they are the hot loops.
        self.go_runtime: list[Function] = []  # Its leaves that take the frame register.
        self.quirks: dict[Quirk, int] = {}  # Of `lacking`.
        assembly_callers: list[Function] = []
        for function in functions:
            if function.is_counted:
                self._add_counted(function)
            elif function.origin is Origin.ASSEMBLY:
                if function.at_fault:
                    (self.assembly if function.takes_register else assembly_callers).append(function)
            elif function.is_go and function.takes_register:
                self.go_runtime.append(function)
        self.assembly.extend(assembly_callers)
        self.quirks[Quirk.NONE] = len(self.lacking) - sum(self.quirks.values())

    def _add_counted(self, function: Function) -> None:
        if function.lacks:
            self.lacking.append(function)
            if function.quirk is not Quirk.NONE:
                self.quirks[function.quirk] = self.quirks.get(function.quirk, 0) + 1
        elif function.takes_register:
            self.leaves.append(function)


def undetermined(functions: list[Function]) -> int:
    count = 0
    for function in functions:
        count += 1 if function.origin is Origin.UNDETERMINED else 0
    return count


def total_size(functions: list[Function]) -> int:
    size = 0
    for function in functions:
        size += function.size
    return size
