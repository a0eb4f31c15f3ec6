"""Gathers the facts about a binary's code, its unwind tables and its compile units."""
