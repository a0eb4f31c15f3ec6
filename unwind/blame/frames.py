"""Gives each function of a recording a number, so that counting and merging need not look at sites."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.walks.sites import Site

FrameKey = tuple[object, ...]


class FrameNumbers:
    """One for each locator: the numbers are kept in its sites."""

    def __init__(self) -> None:
        self.sites: list[Site] = []  # One of each number.
        self._numbers: dict[FrameKey, int] = {}
        self._addresses: dict[tuple[int, int], Site] = {}

    def number(self, site: Site) -> int:
        if site.frame_number < 0:
            site.frame_number = self._numbers.setdefault(frame_key(site), len(self.sites))
            if site.frame_number == len(self.sites):
                self.sites.append(site)
        return site.frame_number

    def same_address(self, site: Site | None) -> Site | None:
        """Returns the one site that stands for this address of this function, in every process."""
        return None if site is None else self._addresses.setdefault((self.number(site), site.vaddr), site)


def frame_key(site: Site) -> FrameKey:
    """Equal for the sites of one function, in whichever process they were met."""
    mapping, function = site.mapping, site.function
    if mapping is None:
        return ()
    start = -1 if function is None else function.start
    kind = (site.is_stub, site.is_signal_trampoline, site.module is None, site.runtime)
    return (mapping.path, mapping.build_id, start, site.name, kind)
