"""Which files a recording's processes had mapped, for fetching them before it is replayed."""

from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.unwind.perf.sample import AddressSpace


def mapped_paths(location: str) -> tuple[str, list[str]]:
    """The kernel's `uname -m`, and the paths."""
    paths: set[str] = set()
    latest: dict[int, AddressSpace] = {}
    with open_recording(location) as recording:
        for sample in recording.samples():
            if latest.get(sample.pid) is not sample.space:
                latest[sample.pid] = sample.space
                paths.update(mapping.path for mapping in sample.space.mappings)
    return recording.info.machine, sorted(path for path in paths if path.startswith("/"))
