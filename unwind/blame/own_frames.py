"""Tells a stack's own frames from the start-up frames around them, which are never compared."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.walks.sites import Site


def is_main(site: Site) -> bool:
    return site.name == "main"


def own_frames(sites: list[Site], whole: bool) -> int:
    """How many frames are left without the entry stub and the C library's frames outside `main`."""
    count = len(sites)
    while whole and count and (sites[count - 1].is_startup or _leads_to_start(sites, count - 1)):
        count -= 1
    return count


def _leads_to_start(sites: list[Site], index: int) -> bool:
    """A stripped static program has no name for `__libc_start_main`, but its callee gives it away."""
    site = sites[index]
    return site.in_c_library or (index > 1 and not site.name and sites[index - 1].is_startup)


def reaches_start(sites: list[Site]) -> bool:
    """Whether a walk that ended early had nevertheless got to `main` or to start-up code."""
    for index in range(len(sites) - 1, -1, -1):
        site = sites[index]
        if site.is_startup:
            return True
        if not site.in_c_library:
            return is_main(site)
    return False
