"""Draws SVG charts, for the HTML report and as files of their own."""
