"""Checks what a run is told to record in a guest, before anything is scanned."""

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.record.guest.workload import Workload, chosen
from unwind_audit.errors import UsageError


def workloads_of(options: Options) -> list[Workload]:
    workloads = chosen(options.run, options.workloads)
    if workloads and options.shard:
        raise UsageError("a shard cannot boot a guest", "use `record --in`, and give the corpus to `merge`")
    if options.kernel and not workloads:
        raise UsageError("--kernel is for a guest", "add --run or --workload")
    return workloads
