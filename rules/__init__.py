"""Facts and a policy in, findings out. Nothing here opens an audited file."""
