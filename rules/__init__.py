"""Turns facts and a policy into findings. Nothing here opens an audited file."""
