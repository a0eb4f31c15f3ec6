"""Does all the input, output and orchestration."""
