"""The checks of what a recording's samples hold."""

from dataclasses import replace

from unwind_audit.auditor.commands.doctor.counts import Tally, share
from unwind_audit.auditor.commands.doctor.kernel import walker_check
from unwind_audit.reports.model.doctor import Check, Health
from unwind_audit.rules.causes.kernel import State, user_walker
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.stop import Stop

# Shares of the samples.
NOTICEABLE = 0.05
SERIOUS = 0.2
MOST = 0.5
LARGEST_DUMP = 65528  # A record's size is a u16.
RECORD_AGAIN = "record with `perf record --call-graph dwarf`, or with `unwind-audit record -- COMMAND`"


def file_check(info: RecordingInfo, tally: Tally) -> Check:
    samples = counted(tally.samples, "sample")
    if info.defects:
        fix = (
            "record again, stop perf with Ctrl-C rather than SIGKILL, and check for a full disk or a cut copy"
        )
        return Check(
            "file", Health.FAIL, f"{'; '.join(info.defects)}. It holds {samples} that can be read", fix
        )
    if not tally.samples:
        fix = "record a command that uses the CPU for longer, or raise the frequency with `perf record -F`"
        return Check("file", Health.FAIL, "the recording is whole, but has no samples", fix)
    kernel = f", Linux {info.kernel_release}" if info.kernel_release else ""
    return Check("file", Health.OK, f"{samples} from {info.machine or 'an unnamed architecture'}{kernel}")


def call_graph_check(tally: Tally) -> Check:
    def check(status: Health, message: str, fix: str = "") -> Check:
        return Check("call-graph", status, message, fix)

    if not tally.user_chains and not tally.dumps:
        if not tally.kernel_chains:
            return check(Health.FAIL, "no call graphs were recorded", RECORD_AGAIN)
        fix = f"leave out --all-kernel, --kernel-callchains and `:k`, and {RECORD_AGAIN}"
        return check(Health.FAIL, "the call graphs have kernel frames only", fix)
    if not tally.dumps and tally.flat_chains > MOST * tally.user_chains:
        message = f"{share(tally.flat_chains, tally.user_chains, 'chains')} end after one or two frames"
        return check(Health.FAIL, f"{message}, and there are no stack dumps", RECORD_AGAIN)
    if tally.cut_chains > NOTICEABLE * tally.user_chains:
        message = f"{share(tally.cut_chains, tally.user_chains, 'chains')} were cut at the limit on entries"
        return check(
            Health.WARN, message, "run `sudo sysctl kernel.perf_event_max_stack=1024`, and record again"
        )
    kinds = (("the kernel's user chain", tally.user_chains), ("registers and a stack dump", tally.dumps))
    return check(Health.OK, "; ".join(f"{share(n, tally.samples)} have {what}" for what, n in kinds if n))


def registers_check(tally: Tally) -> Check:
    fix = "record again without --user-regs: `--call-graph dwarf` alone asks for all that unwinding needs"
    if not tally.dumps:
        return Check("registers", Health.OK, "none are needed, since there are no stack dumps")
    if lacking := sorted({name for arch, mask in tally.masks for name in _lacking(arch, mask)}):
        return Check("registers", Health.FAIL, f"the samples lack the {' and the '.join(lacking)}", fix)
    if (stopped := tally.stops[Stop.MISSING_REGISTER]) > NOTICEABLE * tally.dumps:
        message = f"{share(stopped, tally.dumps, 'walks')} need a register that was not recorded"
        return Check("registers", Health.WARN, message, fix)
    return Check("registers", Health.OK, "the registers that unwinding needs were recorded")


def _lacking(arch: Architecture, mask: int) -> list[str]:
    convention = convention_of(arch)
    if convention is None:
        return []
    needed = {
        "program counter": convention.pc_index,
        "stack pointer": convention.columns.get(convention.sp),
        "frame pointer": convention.columns.get(convention.fp),
        "link register": convention.columns.get(convention.return_column) if arch.family != "x86" else None,
    }
    return [name for name, index in needed.items() if index is not None and not mask >> index & 1]


def stack_dump_check(tally: Tally) -> Check:
    def check(status: Health, message: str, fix: str = "") -> Check:
        return Check("stack-dump", status, message, fix)

    if not tally.dumps:
        return check(
            Health.OK, "none were recorded, so there is no reference to hold the kernel's chains against"
        )
    if tally.empty_dumps == tally.dumps:
        message = f"the kernel marked all {tally.dumps:,} dumps as empty (dyn_size is 0)"
        return check(
            Health.FAIL, message, "some old MIPS kernels miscount: try --trust-stack-size, or a newer kernel"
        )
    message = (
        f"of {counted(tally.dumps, 'dump')} of up to {tally.dump_size:,} bytes, "
        f"{tally.empty_dumps:,} are empty and {tally.short_dumps:,} end before the stack does"
    )
    if tally.empty_dumps + tally.short_dumps <= SERIOUS * tally.dumps:
        return check(Health.OK, message)
    if tally.empty_dumps > tally.short_dumps:
        fix = "dumps fail while the kernel starts a program or faults a page in: use `-e cpu-clock:u`"
    elif tally.dump_size >= LARGEST_DUMP - 1024:  # The sample's other fields take their share.
        fix = "no dump can be larger: build with frame pointers, and record with `perf record -g`"
    else:
        fix = f"record with `--call-graph dwarf,{min(max(4 * tally.dump_size, 8192), LARGEST_DUMP)}`"
    return check(Health.WARN, message, fix)


def lost_records_check(info: RecordingInfo) -> Check:
    if not info.lost_records:
        return Check("lost-records", Health.OK, "no records were lost")
    message = f"the kernel dropped {counted(info.lost_records, 'record')}, and mappings may be among them"
    fix = "give perf a larger buffer (`-m 16M`), a lower frequency (`-F`) or smaller dumps"
    return Check("lost-records", Health.WARN, message, fix)


def mappings_check(tally: Tally) -> Check:
    message = f"{share(tally.unmapped, tally.in_user_mode)} in user mode lie outside every recorded mapping"
    if tally.unmapped <= NOTICEABLE * tally.in_user_mode:
        return Check("mappings", Health.OK, message)
    fix = (
        "start the command under perf, or record as a user who can read its /proc/PID/maps, "
        "without --synth=no; for a large process raise --proc-map-timeout"
    )
    return Check(
        "mappings", Health.FAIL if tally.unmapped > MOST * tally.in_user_mode else Health.WARN, message, fix
    )


def recorded_walker_check(info: RecordingInfo, tally: Tally, release: str) -> Check:
    machine = tally.arches.most_common(1)[0][0].name if tally.arches else info.machine
    if tally.unknown_arch > MOST * tally.samples:
        message = (
            f"unwind-audit cannot walk the stacks of these tasks on {info.machine or 'an unnamed machine'}"
        )
        return Check("kernel-walker", Health.WARN, message, "check the call graphs with perf itself")
    check = walker_check(machine, release)
    if user_walker(machine, release).state is State.ABSENT and tally.walked_chains:
        message = f"Linux {release} walks user stacks on {machine} only with a backport, of unknown variant"
        return Check("kernel-walker", Health.WARN, message, "compare the variants with `unwind-audit replay`")
    if check.status is Health.FAIL and tally.dumps:
        return replace(
            check, status=Health.WARN, message=f"{check.message}; the stack dumps do not depend on it"
        )
    return check
