"""What the commands other than `audit`, `replay` and `record` do, apart from parsing and printing."""
