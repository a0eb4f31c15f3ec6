"""Holds what a linked file's SFrame table is worth to an unwinder."""

from unwind_audit.frozen import frozen


@frozen
class SframeUse:
    fault: str = ""  # Why no unwinder can use the section.
    wanted: int = 0  # Bytes of code that .eh_frame describes.
    missing: int = 0  # Those of them that .sframe leaves out.
