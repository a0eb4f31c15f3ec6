"""Renders the HTML pages: the report of an audit, flame graphs, and the parts that other pages share."""
