"""What an input is, and how to read it."""
