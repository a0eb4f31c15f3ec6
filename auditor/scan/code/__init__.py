"""What a scan keeps of a binary's code, its unwind tables and its compile units."""
