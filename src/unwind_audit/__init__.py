"""Find the packages that break profilers' stacks."""

__version__ = "0.1.0"
