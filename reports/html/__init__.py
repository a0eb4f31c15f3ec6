"""The HTML report: one file, or an index and pages."""
