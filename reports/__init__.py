"""The Result, and every format that renders from it."""
