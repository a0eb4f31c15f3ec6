"""The files that people type: policies and waivers."""
