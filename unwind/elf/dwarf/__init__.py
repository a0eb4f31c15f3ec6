"""Reads the little of DWARF that an audit needs: compile units, their producers, address ranges and lines."""
