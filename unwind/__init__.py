"""Bytes in, values out. Knows nothing of packages, policy, the network or printing."""
