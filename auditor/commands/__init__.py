"""Does the work of the commands other than `audit` and `record`, apart from parsing and printing."""
