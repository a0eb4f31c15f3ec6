"""Turns facts and options into the plain parts of a Result."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.release import VERSION
from unwind_audit.reports.model.result import (
    Binary,
    Chain,
    Package,
    Problem,
    Provenance,
    Run,
    Skipped,
    Verdicts,
)
from unwind_audit.rules.facts.package import BinaryFacts, PackageFacts
from unwind_audit.unwind.verdicts.chain import chain_of

if TYPE_CHECKING:
    from unwind_audit.auditor.audit.gate import Gatekeeper  # A replay needs no gate, which is slow to import.


def chain(binary: BinaryFacts, gatekeeper: "Gatekeeper") -> Chain:
    return chain_of(binary.code.tally, gatekeeper.requirements(binary.arch).thresholds).value


def package(facts: PackageFacts, gatekeeper: "Gatekeeper") -> Package:
    return Package(
        name=facts.name,
        arch=facts.arch,
        binaries=tuple(_binary(binary, gatekeeper) for binary in facts.binaries),
        version=facts.version,
        source=facts.source or facts.name,
        kind=facts.kind.value,
        input=facts.root if facts.is_installed and facts.root else facts.input,
        digest=facts.digest,
        skipped=tuple(Skipped(path=file.path, reason=file.reason) for file in facts.skipped),
        provenance=Provenance(**asdict(facts.provenance)) if facts.provenance else None,
        cleared_by_header=facts.cleared_by_header,
        installed_in="" if not facts.is_installed else "directory" if facts.root else "archive",
    )


def _binary(facts: BinaryFacts, gatekeeper: "Gatekeeper") -> Binary:
    code, tally = facts.code, facts.code.tally
    return Binary(
        path=facts.path,
        build_id=facts.build_id,
        chain=chain(facts, gatekeeper),
        arch=facts.arch,
        reason=code.reason,
        functions=Verdicts(
            keeps=tally.keeps, skips=tally.skips, breaks=tally.breaks, leaf=tally.leaf, unknown=tally.unknown
        ),
        covered_percent=code.covered_percent,
        code_size=code.code_size,
        table_size=code.table_size,
        assembly=code.assembly.count,
        signatures=code.signatures,
    )


def in_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(set(problems), key=lambda problem: (problem.input, problem.message)))


def run(command: str, inputs: Sequence[str], options: Options) -> Run:
    """Describes the run. Its command leaves out what cannot change the result, such as -j."""
    repeated = {
        "--arch": options.selection.arches,
        "--package": options.selection.packages,
        "--debuginfod": options.debuginfod,
        "--policy": [options.policy] if options.policy != "default" else [],
        "--waivers": options.waivers,
        "--baseline": [options.baseline] if options.baseline else [],
        "--fail-on": [options.fail_on] if options.fail_on != "error" else [],
        "--samples": options.samples,
        "--run": options.run,
        "--workload": options.workloads,
        "--base": options.base,
        "--kernel": [options.kernel] if options.kernel else [],
        "--sysroot": options.sysroots,
        "--assume-rebuilt": options.assume_rebuilt,
        "--walker": [options.walker] if options.walker else [],
        "--event": [options.event] if options.event else [],
        "--process": options.processes,
        "--shard": ["{}/{}".format(*options.shard)] if options.shard else [],
    }
    switches = {
        "--all-builds": options.selection.all_builds,
        "--with-libraries": options.selection.with_libraries,
        "--trust-stack-size": options.trust_stack_size,
        "--verify-cfi": options.verify_cfi,
    }
    words = ["unwind-audit", command, *inputs]
    words += [word for flag, values in repeated.items() for value in values for word in (flag, value)]
    words += [flag for flag, given in switches.items() if given]
    return Run(
        version=VERSION,
        date=datetime.now(UTC).date().isoformat(),
        command=shlex.join(map(shown, words)),
        inputs=tuple(map(shown, inputs)),
        settings=options.settings,
        filters=options.filters,
    )
