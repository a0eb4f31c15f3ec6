"""Recognises text that a process has copied to anonymous memory at the same address, to get huge pages.

    before   |          /usr/bin/node          |
    after    |  node  |   //anon   |    node   |
                      ^ multiples of 2 MiB  ^

perf records no unmapping, so a JIT compiler that reuses the place of a closed library looks much the same.
But a program is never closed, and chance seldom gives both edges of a library's text or of huge pages.
"""

# Hot: compiled by mypyc.

from unwind_audit.unwind.perf.sample import AddressSpace, Mapping, part_of

_ANONYMOUS = ("//anon", "/anon_hugepage", "/dev/zero", "[anon:", "/memfd:")
_HUGE_PAGE = 1 << 20  # The smallest, which is that of s390x.


def is_copied_text(space: AddressSpace, start: int, end: int, path: str, program: str) -> bool:
    """Whether a new mapping of `path` holds the same code as the file that it covers."""
    old = space.find(start) if path.startswith(_ANONYMOUS) else None
    if old is None or end > old.end or old.path.startswith(_ANONYMOUS):
        return False
    return old.path == program or (start, end) == (old.start, old.end) or not (start | end) % _HUGE_PAGE


def with_copied_text(space: AddressSpace, mapping: Mapping) -> Mapping:
    """`mapping`, widened over a copy that lies between it and an earlier part of its file.

    That is all that shows of the copy where perf attached to the process afterwards.
    """
    copy = space.find(mapping.start - 1)
    head = space.find(copy.start - 1) if copy and copy.path.startswith(_ANONYMOUS) else None
    if head and head.path == mapping.path and head.start - head.offset == mapping.start - mapping.offset:
        return part_of(mapping, head.start, mapping.end)
    return mapping
