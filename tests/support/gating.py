"""Hand-built facts, put through the real rules and the gate."""

from pathlib import Path

from unwind_audit.auditor.audit.gate import Judge, load_gatekeeper
from unwind_audit.reports.formats import render
from unwind_audit.reports.model import result as r
from unwind_audit.rules.facts.code import CodeFacts, Offender, Offenders
from unwind_audit.rules.facts.joined import DebugMatch, JoinedBinary
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind
from unwind_audit.unwind.verdicts.chain import VerdictCounts
from unwind_audit.unwind.verdicts.function import Origin, Verdict

CHAIN_RULES = ("frame-pointer", "backchain")


def program(path="/usr/bin/tool", arch="x86_64", lacking=100, listed=None, judged=100):
    """Of its 100 callers, `lacking` break the chain. The first `listed` have the names f0, f1 and so on."""
    count = lacking if listed is None else listed
    first = tuple(Offender(16 * i, 16, Verdict.BREAKS, Origin.COMPILED, f"f{i}") for i in range(count))
    tally = VerdictCounts(keeps=100 - lacking, breaks=lacking, longest_run=lacking, judged_percent=judged)
    code = CodeFacts(tally, 1600, 400, 100, lacking=Offenders(lacking, 16 * lacking, first))
    return BinaryFacts(path, BinaryKind.PROGRAM, arch, "5a" * 20, code)


def package(*binaries, name="tool", arch=None, kind=PackageKind.RPM):
    return PackageFacts(kind, name, arch or binaries[0].arch, binaries=binaries)


def decide(*packages, policy="default", waivers=(), baseline=None, fail_on="error", recordings=(), inputs=()):
    judge = Judge(load_gatekeeper(policy, waivers, baseline, fail_on), packages, inputs)
    for each in packages:
        judge.add(each, [JoinedBinary(facts, each, DebugMatch()) for facts in each.binaries])
    return judge.decide(recordings)


def chain_findings(*packages, **options):
    return [finding for finding in decide(*packages, **options).findings if finding.rule in CHAIN_RULES]


def written(text, name="file.toml"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def saved(*packages, complete=True, **options):
    """The path of a saved result."""
    decision = decide(*packages, **options)
    listed = tuple(
        r.Package(
            name=each.name,
            arch=each.arch,
            kind=each.kind.value,
            binaries=tuple(r.Binary(path=b.path, build_id=b.build_id, chain="off") for b in each.binaries),
        )
        for each in packages
    )
    result = r.Result(
        passed=False,
        run=r.Run(inputs=options.get("inputs", ())),
        complete=complete,
        gate=decision.gate,
        packages=listed,
        findings=decision.findings,
        waivers=decision.waivers,
    )
    return written(render(result, "json"), "result.json")
