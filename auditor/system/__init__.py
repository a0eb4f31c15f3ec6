"""Files, threads, processes and the environment."""
