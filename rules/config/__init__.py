"""Reads the files that people type: policies and waivers."""
