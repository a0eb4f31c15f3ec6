"""Holds the architectures that we know, one folder per family.

A family's `__init__.py` lists its `ARCHITECTURES`. Each further file is an ability, and is optional:

    code.py     judges functions from their instructions
    frames.py   registers, signal frames and prologues, for the reference walk
    guest.py    the machine that QEMU emulates, for --run and --workload
    walker.py   our copy of the kernel's walker

An ability that is absent yields "unknown", never a pass.
"""
