"""The formats that CI systems and spreadsheets read."""
