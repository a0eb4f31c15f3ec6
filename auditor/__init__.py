"""All input, output and orchestration."""
