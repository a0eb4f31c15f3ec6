"""Defines a rule, and the answers that it can give."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.rules.facts.stacks import StackFacts
from unwind_audit.rules.requirements import Requirements, Severity


@frozen
class Pass:
    pass


@frozen
class NotApplicable:
    pass


@frozen
class NotChecked:
    """The inputs do not hold what the rule needs. The reason names no file, so equal ones are grouped."""

    reason: str


@frozen
class Unknown:
    """The rule had its input and cannot tell. A policy can make this fail."""

    reason: str


@frozen
class FileAtFault:
    """Describes a source file, or a member of a static archive, that has functions at fault."""

    name: str
    functions: int
    options: str = ""  # The compiler's, where DWARF records them.
    cancelled_by: str = ""  # The option among them that cancels the flag.


@frozen
class Violation:
    message: str  # What is wrong, in one sentence.
    fix: str  # A sentence. Each further line is one to paste, in backquotes.
    cause: str = ""  # A stable id, where the rule tells causes apart.
    evidence: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()  # Names of the functions at fault, as far as the capped facts go.
    function_count: int = 0  # How many functions are at fault in all.
    extent: float = 0  # From 0 to 100: how much of the binary is at fault. A baseline compares it.
    files: tuple[FileAtFault, ...] = ()  # Worst first.


# Several violations are of different causes.
Answer = Pass | NotApplicable | NotChecked | Unknown | Violation | tuple[Violation, ...]
Subject = TypeVar("Subject", JoinedBinary, KernelFacts, StackFacts)


@dataclass(frozen=True)
class Rule(Generic[Subject]):
    id: str
    title: str
    severity: Severity
    explanation: str  # The check's docstring. It feeds `explain`, the docs and the reports.
    subject: type[Subject]
    check: Callable[[Subject, Requirements], Answer]


AnyRule = Rule[JoinedBinary] | Rule[KernelFacts] | Rule[StackFacts]


def rule(
    id: str, subject: type[Subject], *, title: str, severity: Severity
) -> Callable[[Callable[[Subject, Requirements], Answer]], Rule[Subject]]:
    """Makes the `check` function of a file in rules/checks a rule."""

    def make(check: Callable[[Subject, Requirements], Answer]) -> Rule[Subject]:
        return Rule(id, title, severity, inspect.cleandoc(check.__doc__ or ""), subject, check)

    return make
