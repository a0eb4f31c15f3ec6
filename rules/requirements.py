"""Defines what a policy asks of one architecture."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum

from unwind_audit.frozen import frozen
from unwind_audit.unwind.verdicts.chain import Thresholds


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"
    OFF = "off"


class DebugLayout(StrEnum):
    NATIVE = "native"  # Fedora's for an RPM, Debian's for a .deb, any for other files.
    FEDORA = "fedora"
    DEBIAN = "debian"
    OPENEMBEDDED = "openembedded"
    ANY = "any"


@frozen
class Requirements:
    severities: Mapping[str, Severity] = field(default_factory=dict)  # By rule id, over the rule's default.
    thresholds: Thresholds = field(default_factory=Thresholds)
    table_coverage_percent: float = 50
    flags: tuple[str, ...] = ()  # What `build-flags` wants of each compile unit.
    debug_layout: DebugLayout = DebugLayout.NATIVE
    unknown_fails: bool = False
    sound_percent: float = 0  # The floor on a recording's measured share of sound stacks; 0 for none.
