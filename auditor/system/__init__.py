"""Deals with files, threads, processes and the environment."""
