"""Renders the state of a mass rebuild."""
