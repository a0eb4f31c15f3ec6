"""What `doctor` and `stacks` print."""
