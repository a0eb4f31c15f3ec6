"""Turns bytes into values, and knows nothing of packages, policy, the network or printing."""
