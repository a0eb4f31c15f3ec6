"""Follows a mass rebuild through saved results: what is done, what waits, and what to build next."""
