"""Defines the Result, and every format that renders from it."""
