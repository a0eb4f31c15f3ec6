"""Reads ELF files: their bytes, headers, symbols, relocations and DWARF."""
