"""Counts and checks what a recording's samples hold."""

from collections import Counter
from dataclasses import replace

from unwind_audit.auditor.commands.doctor.host import walker_check
from unwind_audit.auditor.replay.advice.symptoms import MOST, NOTICEABLE
from unwind_audit.auditor.replay.measured import SampleTally
from unwind_audit.reports.model.doctor import Health, HealthCheck
from unwind_audit.rules.causes.kernel import Support, user_walker
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.blame.totals import Mark
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.module import MappedFile


class SampleCounts:
    """Counts the samples that have each kind of data."""

    def __init__(self) -> None:
        self.samples = 0
        self.in_user_mode = 0
        self.unmapped = 0  # Of those in user mode.
        self.unknown_arch = 0
        self.kernel_chains = 0
        self.user_chains = 0
        self.walked_chains = 0  # With more than the pc.
        self.dumps = 0
        self.lacking_register = 0  # Their reference needs one that was not recorded.
        self.masks: set[tuple[Architecture, int]] = set()  # Of the registers that came with dumps.
        self.through: Counter[MappedFile] = Counter()

    def add(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        sample, reference = chains.sample, chains.reference
        self.samples += 1
        self.kernel_chains += bool(sample.kernel_chain)
        self.unknown_arch += sample.arch is None
        sites = chains.sites(sample.user_chain or []) + (reference.sites if reference else [])
        if not sample.in_kernel:
            sites.append(chains.locator.site(sample, sample.ip, True))
            self.in_user_mode += 1
            self.unmapped += sites[-1].mapping is None
        if sample.user_chain is not None:
            self.user_chains += 1
            self.walked_chains += len(sample.user_chain) > 1
        if sample.dump_size or sample.stack:
            self.dumps += 1
            self.lacking_register += reference is not None and reference.stop is Stop.MISSING_REGISTER
            if sample.arch is not None:
                self.masks.add((sample.arch, sample.register_mask))
        mappings = {site.mapping for site in sites}
        self.through.update({MappedFile(each.path, each.build_id) for each in mappings if each is not None})


def share(count: int, total: int, noun: str = "samples") -> str:
    return f"{count:,} of {total:,} {noun}"


RECORD_AGAIN = "record with `perf record --call-graph dwarf`, or with `unwind-audit record -- COMMAND`"


def file_check(info: RecordingInfo, counts: SampleCounts) -> HealthCheck:
    samples = counted(counts.samples, "sample")
    if info.defects:
        fix = (
            "record again, stop perf with Ctrl-C rather than SIGKILL, and check for a full disk or a cut copy"
        )
        return HealthCheck(
            "file", Health.FAIL, f"{'; '.join(info.defects)}. It holds {samples} that can be read", fix
        )
    if not counts.samples:
        fix = "record a command that uses the CPU for longer, or raise the frequency with `perf record -F`"
        return HealthCheck("file", Health.FAIL, "the recording is whole, but has no samples", fix)
    kernel = f", Linux {info.kernel_release}" if info.kernel_release else ""
    return HealthCheck(
        "file", Health.OK, f"{samples} from {info.machine or 'an unnamed architecture'}{kernel}"
    )


def choice_checks(notes: list[str]) -> list[HealthCheck]:
    return [HealthCheck("events", Health.OK, " ".join(notes))] if notes else []


def call_graph_check(counts: SampleCounts) -> HealthCheck:
    def check(status: Health, message: str, fix: str = "") -> HealthCheck:
        return HealthCheck("call-graph", status, message, fix)

    if not counts.user_chains and not counts.dumps:
        if not counts.kernel_chains:
            return check(Health.FAIL, "no call graphs were recorded", RECORD_AGAIN)
        fix = f"leave out --all-kernel, --kernel-callchains and `:k`, and {RECORD_AGAIN}"
        return check(Health.FAIL, "the call graphs have kernel frames only", fix)
    kinds = (("the kernel's user chain", counts.user_chains), ("registers and a stack dump", counts.dumps))
    return check(Health.OK, "; ".join(f"{share(n, counts.samples)} have {what}" for what, n in kinds if n))


def registers_check(counts: SampleCounts) -> HealthCheck:
    fix = "record again without --user-regs: `--call-graph dwarf` alone asks for all that unwinding needs"
    if not counts.dumps:
        return HealthCheck("registers", Health.OK, "none are needed, since there are no stack dumps")
    if lacking := sorted({name for arch, mask in counts.masks for name in _lacking(arch, mask)}):
        return HealthCheck("registers", Health.FAIL, f"the samples lack the {' and the '.join(lacking)}", fix)
    if (stopped := counts.lacking_register) > NOTICEABLE * counts.dumps:
        message = f"{share(stopped, counts.dumps, 'walks')} need a register that was not recorded"
        return HealthCheck("registers", Health.WARN, message, fix)
    return HealthCheck("registers", Health.OK, "the registers that unwinding needs were recorded")


def _lacking(arch: Architecture, mask: int) -> list[str]:
    convention = convention_of(arch)
    if convention is None:
        return []
    needed = {
        "program counter": convention.pc_index,
        "stack pointer": convention.columns.get(convention.sp),
        "frame pointer": convention.columns.get(convention.fp),
        "link register": convention.columns.get(convention.return_column) if arch.has_link_register else None,
    }
    return [name for name, index in needed.items() if index is not None and not mask >> index & 1]


def stack_dump_check(tally: SampleTally) -> HealthCheck:
    """Returns the check as it stands if there is no advice."""
    dumps, empty = tally.marks[Mark.DUMP], tally.marks[Mark.EMPTY_DUMP]
    short = sum(count for spot, count in tally.counted.cuts.items() if spot.cause is Obstacle.SHORT_DUMP)
    message = "none were recorded, so there is no reference to hold the kernel's chains against"
    if dumps:
        message = (
            f"of {counted(dumps, 'dump')} of up to {max(tally.dump_sizes):,} bytes, "
            f"{empty:,} are empty and {short:,} end before the stack does"
        )
    return HealthCheck("stack-dump", Health.OK, message)


def lost_records_check(info: RecordingInfo) -> HealthCheck:
    if not info.lost_records:
        return HealthCheck("lost-records", Health.OK, "no records were lost")
    message = f"the kernel dropped {counted(info.lost_records, 'record')}, and mappings may be among them"
    fix = "give perf a larger buffer (`-m 16M`), a lower frequency (`-F`) or smaller dumps"
    return HealthCheck("lost-records", Health.WARN, message, fix)


def mappings_check(counts: SampleCounts) -> HealthCheck:
    message = f"{share(counts.unmapped, counts.in_user_mode)} in user mode lie outside every recorded mapping"
    if counts.unmapped <= NOTICEABLE * counts.in_user_mode:
        return HealthCheck("mappings", Health.OK, message)
    fix = (
        "start the command under perf, or record as a user who can read its /proc/PID/maps, "
        "without --synth=no; for a large process raise --proc-map-timeout"
    )
    return HealthCheck(
        "mappings", Health.FAIL if counts.unmapped > MOST * counts.in_user_mode else Health.WARN, message, fix
    )


def recorded_walker_check(
    info: RecordingInfo, counts: SampleCounts, machine: str, release: str
) -> HealthCheck:
    if counts.unknown_arch > MOST * counts.samples:
        message = (
            f"unwind-audit cannot walk the stacks of these tasks on {info.machine or 'an unnamed machine'}"
        )
        return HealthCheck("kernel-walker", Health.WARN, message, "check the call graphs with perf itself")
    check = walker_check(machine, release)
    if user_walker(machine, release).state is Support.ABSENT and counts.walked_chains:
        message = f"Linux {release} walks user stacks on {machine} only with a backport, of unknown variant"
        return HealthCheck(
            "kernel-walker", Health.WARN, message, "compare the variants with `unwind-audit replay`"
        )
    if check.status is Health.FAIL and counts.dumps:
        return replace(
            check, status=Health.WARN, message=f"{check.message}; the stack dumps do not depend on it"
        )
    return check
