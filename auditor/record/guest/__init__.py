"""Boots packages under QEMU with an instruction clock, and lets the guest's own perf record."""
