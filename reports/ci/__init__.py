"""Writes the formats that CI systems and spreadsheets read."""
