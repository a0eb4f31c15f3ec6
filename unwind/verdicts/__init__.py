"""Finds the functions of an ELF file and judges each from its machine code."""
